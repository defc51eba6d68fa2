import { DeltamarkError } from '../core/errors.ts';
import type { Notice } from '../core/notice.ts';
import { didYouMean, listOf, quote, shellWord } from '../core/text.ts';

/** Whether a record with these fields has a part of the key, or the start of a dotted path to one. */
export function holdsKey(fields: readonly string[], key: readonly string[]): boolean {
  return key.some((part) => fields.some((field) => part === field || part.startsWith(`${field}.`)));
}

const listed = (names: readonly string[], conjunction?: string): string =>
  listOf(
    names.map((name) => quote(name, 200)),
    conjunction,
  );

const example = (path: string): string => `--records ${shellWord(path)}`;

/** What to say when it is not clear where a JSON or XML document keeps its records. */
export class RecordPathErrors {
  readonly #input: string;

  constructor(input: string) {
    this.#input = input;
  }

  ambiguous(candidates: readonly string[]): DeltamarkError {
    const hint = `Choose one, such as ${example(candidates[0]!)}.`;
    return this.#error(`has more than one place that could hold the records: ${listed(candidates)}`, hint, candidates);
  }

  unsure(candidates: readonly string[]): DeltamarkError {
    const hint = `If they are at ${listed(candidates, 'or')}, say so, as in ${example(candidates[0]!)}.`;
    return this.#error('does not show where its records are', hint, candidates);
  }

  wrong(path: string, candidates: readonly string[]): DeltamarkError {
    const hint =
      candidates.length === 0
        ? 'Check the input, and give --records the names that lead from the root, with slashes between them.'
        : `${didYouMean(path, candidates)}--records can be ${listed(candidates, 'or')}.`;
    return this.#error(`has no records at ${quote(path, 200)}`, hint, candidates);
  }

  /** `what` is the thing that was looked for. */
  none(what: string): DeltamarkError {
    const hint =
      'Check that this is the extract and not an error message, or say where the records are with --records.';
    return this.#error(`holds no ${what}`, hint, []);
  }

  /** `fields` are those of the first candidate. */
  keyless(key: readonly string[], candidates: readonly string[], fields: readonly string[]): DeltamarkError {
    const message = `${this.#input}: the records at ${listed(candidates)} have no field ${listed(key, 'or')}.`;
    const found = fields.length === 0 ? '' : `Those at ${quote(candidates[0]!)} have ${listed(fields)}. `;
    return new DeltamarkError('KEY_NOT_FOUND', message, {
      hint: `${didYouMean(key[0] ?? '', fields)}${found}Check --key, or say where the records are with --records.`,
      details: { input: this.#input, key, candidates, fields },
    });
  }

  passedOver(chosen: string, others: readonly string[]): Notice {
    const message =
      `${this.#input}: the records were taken from ${quote(chosen, 200)}, and not from ${listed(others, 'or')}. ` +
      `Confirm that with ${example(chosen)}.`;
    return { code: 'records-chosen', message };
  }

  takenAsEmpty(lists: readonly string[]): Notice {
    const message =
      `${this.#input} was read as having no records, since the list at ${listed(lists)} is empty. ` +
      'Name their place with --records, so that an error message cannot pass for an empty extract.';
    return { code: 'records-chosen', message };
  }

  #error(predicate: string, hint: string, candidates: readonly string[]): DeltamarkError {
    const details = { input: this.#input, candidates };
    return new DeltamarkError('BAD_INPUT', `${this.#input} ${predicate}.`, { hint, details });
  }
}
