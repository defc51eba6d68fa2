import { isScalar } from '../core/cell.ts';
import { DeltamarkError } from '../core/errors.ts';
import { listOf } from '../core/text.ts';
import { deleteLimitOf } from './guards.ts';
import type { FindOptions } from './options.ts';

function refuse(message: string, hint: string): never {
  throw new DeltamarkError('USAGE', message, { hint });
}

/** Refuses options that are wrong whatever the input, before any of it is read. */
export function checkOptions(options: FindOptions): void {
  const { onBadRecord = 'fail', scope = {}, waitSeconds = 0 } = options;
  if (onBadRecord !== 'fail' && onBadRecord !== 'skip')
    refuse('A bad record can only fail the run or be skipped.', 'Pass "fail" or "skip".');
  if (typeof scope !== 'object' || Array.isArray(scope) || !Object.values(scope).every(isScalar)) {
    refuse('The scope must give each of its fields one value.', "For example: scope: { region: 'EU' }.");
  }
  if (!(waitSeconds >= 0)) refuse('The time to wait must be a number of seconds.', 'Pass 0 or more.');
  const modes = (['plan', 'adopt'] as const).filter((mode) => options[mode]);
  if (modes.length > 1) refuse(`${listOf(modes.map((mode) => `--${mode}`))} exclude each other.`, 'Choose one.');
  deleteLimitOf(options.maxDeletes);
}
