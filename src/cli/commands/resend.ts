import type { Command } from 'commander';
import { plural, quote } from '../../core/text.ts';
import { addKeyJsonOption, addKeysOption, KEY_WORDS, type KeyFlags, namedKeys } from '../keys.ts';
import { withEngine } from '../ledger.ts';
import { addCollectionOption, addExamples, addLedgerOptions, type LedgerFlags } from '../options.ts';
import { say } from '../terminal.ts';

export function define(command: Command): void {
  command
    .description(
      'Has the next run release these keys, or all if none is named, although they are unchanged. ' +
        'Deletes are still found, and history is kept.',
    )
    .argument('[key...]', KEY_WORDS);
  addLedgerOptions(addKeyJsonOption(addKeysOption(addCollectionOption(command))));
  addExamples(command, {
    'The destination was restored from a backup': 'deltamark resend -c accounts',
    'Two records were damaged there': 'deltamark resend -c accounts 1002 1005',
  }).action(resend);
}

function resend(words: string[], flags: LedgerFlags & KeyFlags): Promise<void> {
  return withEngine(flags, { create: false }, async (engine) => {
    const keys = await namedKeys(engine, words, flags);
    const marked = await engine.resend(flags.collection, keys);
    const rest =
      keys && marked < keys.length ? ` Not found, or named twice: ${plural(keys.length - marked, 'key')}.` : '';
    say(`The next run on ${quote(flags.collection)} releases ${plural(marked, 'key')} again.${rest}`);
  });
}
