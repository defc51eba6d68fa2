import type { Command } from 'commander';
import { plural, quote } from '../../core/text.ts';
import { usageError } from '../failure.ts';
import { addKeyJsonOption, addKeysOption, KEY_WORDS, type KeyFlags, namedKeys } from '../keys.ts';
import { suggest, withEngine } from '../ledger.ts';
import { addCollectionOption, addExamples, addLedgerOptions, type LedgerFlags } from '../options.ts';
import { say } from '../terminal.ts';

export function define(command: Command): void {
  command
    .description('Forgets keys, so that their next values count as new. A key that is not known is fine.')
    .argument('[key...]', KEY_WORDS);
  addLedgerOptions(addKeyJsonOption(addKeysOption(addCollectionOption(command))));
  addExamples(command, {
    'The keys in a file': 'deltamark clear -c customers --keys keys.jsonl',
    'Two keys': 'deltamark clear -c customers 17 18',
  }).action(clear);
}

function clear(words: string[], flags: LedgerFlags & KeyFlags): Promise<void> {
  return withEngine(flags, { create: true }, async (engine) => {
    const keys = await namedKeys(engine, words, flags);
    if (!keys) {
      const reset = suggest(flags, 'reset', '-c', flags.collection);
      throw usageError('No key is named.', `Name keys, or give --keys FILE. To forget all of them: ${reset}`);
    }
    if (!(await engine.listCollections()).some(({ name }) => name === flags.collection)) {
      return say(
        `Nothing to clear: there is no collection ${quote(flags.collection)}. See ${suggest(flags, 'collections')}`,
      );
    }
    await engine.clearChanges(
      flags.collection,
      keys.map((key) => ({ key })),
    );
    say(`Cleared ${plural(keys.length, 'key')} in ${quote(flags.collection)}, if known there.`);
  });
}
