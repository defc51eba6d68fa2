import type { Command } from 'commander';
import { shellWord } from '../../core/text.ts';
import { withEngine } from '../ledger.ts';
import { addLedgerOptions, type LedgerFlags } from '../options.ts';
import { say } from '../terminal.ts';

export function define(command: Command): void {
  command
    .description('Gives up a plan or a held run. The baseline stays as it is.')
    .argument('<run>', "the run's id")
    .option('-c, --collection <name>', 'needed only if the run has several');
  addLedgerOptions(command).action(discard);
}

function discard(id: string, flags: LedgerFlags & { collection?: string }): Promise<void> {
  return withEngine(flags, { create: false }, async (engine) => {
    await (await engine.resumeRun(id)).discard(flags.collection);
    say(`Discarded run ${shellWord(id)}. Nothing was released or committed.`);
  });
}
