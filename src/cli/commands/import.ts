import type { Command } from 'commander';
import { DEFAULT_LIMITS, MAX_RECORD_BYTES } from '../../core/limits.ts';
import { plural } from '../../core/text.ts';
import { interruptibly } from '../interrupt.ts';
import { readLines } from '../json-lines.ts';
import { withEngine } from '../ledger.ts';
import { addExamples, addLedgerOptions, type LedgerFlags } from '../options.ts';
import { say } from '../terminal.ts';

/** A line wraps a record, which may have been read under raised limits. */
const LINE_LIMITS = { ...DEFAULT_LIMITS, recordBytes: 4 * MAX_RECORD_BYTES, nesting: 10_000 };

export function define(command: Command): void {
  command
    .description('Reads collections that "export" wrote into this environment.')
    .argument('[file]', 'may be gzipped; - is standard input', '-')
    .option('--replace', 'replace a collection that exists, instead of refusing');
  addExamples(addLedgerOptions(command), {
    'Restore a backup': 'deltamark import backup.jsonl.gz --replace',
  }).action(importCollections);
}

function importCollections(file: string, flags: LedgerFlags & { replace?: boolean }): Promise<void> {
  return withEngine(flags, { create: true }, async (engine) => {
    const { collections, records } = await interruptibly((signal) =>
      engine.import(readLines(file, signal, LINE_LIMITS), { replace: flags.replace }),
    );
    say(`Imported ${plural(collections, 'collection')} with ${plural(records, 'key')}.`);
  });
}
