import type { Command } from 'commander';
import { formatCount, plural } from '../../core/text.ts';
import { withEngine } from '../ledger.ts';
import { addJsonOption, addLedgerOptions, type JsonFlag, type LedgerFlags } from '../options.ts';
import { print, printJson } from '../print.ts';

export function define(command: Command): void {
  command
    .description('Drops history that is past its retention, and frees its space. Runs also do this by themselves.')
    .option('-c, --collection <name>', 'only this collection');
  addLedgerOptions(addJsonOption(command)).action(compact);
}

function compact(flags: LedgerFlags & JsonFlag & { collection?: string }): Promise<void> {
  return withEngine(flags, { create: false }, async (engine) => {
    const report = await engine.compact(flags.collection);
    if (flags.json) return printJson(report);
    const { collections, runsDropped, bytesFreed } = report;
    const freed = `freed ${formatCount(Math.round(bytesFreed / 1000))} KB`;
    await print(`Compacted ${plural(collections, 'collection')}: dropped ${plural(runsDropped, 'run')} and ${freed}.`);
  });
}
