import { DeltamarkError } from '../core/errors.ts';

/** `what` is a clause such as "block 12 fails its checksum". */
export function damaged(what: string, cause?: unknown): DeltamarkError {
  return new DeltamarkError('STORE_DAMAGED', `The ledger is damaged: ${what}.`, {
    hint: 'Run `deltamark check` to see how far the damage goes. Then restore a backup, or reset the collection.',
    details: { problem: what },
    cause,
  });
}
