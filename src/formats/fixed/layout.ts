import { DeltamarkError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { ReadContext } from '../source.ts';
import type { FixedField, TableOptions } from '../table/options.ts';
import type { FixedLayout } from './codec.ts';

export function invalidProfile(problem: string, hint: string): DeltamarkError {
  return new DeltamarkError('INVALID_CONFIG', `The profile ${problem}.`, { hint });
}

export function checkNames(names: readonly string[], { limits }: ReadContext): void {
  if (names.length > limits.columns) {
    throw new DeltamarkError('LIMIT_EXCEEDED', `The profile has more than the limit of ${limits.columns} fields.`, {
      hint: 'Leave out the fields that you do not need, or raise the limit columns.',
      details: { limit: 'columns' },
    });
  }
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name)) throw invalidProfile(`has two fields named ${quote(name)}`, 'Give each field its own name.');
    seen.add(name);
  }
}

export function fixedLayout(fields: readonly FixedField[], options: TableOptions, context: ReadContext): FixedLayout {
  checkNames(
    fields.map(({ name }) => name),
    context,
  );
  return {
    kind: 'fixed',
    fields: fields.map(({ name, start, length }) => ({ name, start, length })),
    ...(options.positions === 'bytes' && { inBytes: true }),
  };
}
