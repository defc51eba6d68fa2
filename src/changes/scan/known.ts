import { ABSENT, addressAt, DIGEST, digestText, FLAGS, MARKED } from '../../ledger/entries.ts';
import { USER } from '../../ledger/key-table.ts';
import type { Mark } from '../../ledger/marks.ts';
import { decodeVersion, type Stored } from '../../ledger/versions.ts';
import type { Ground } from './ground.ts';

/** What the ledger has on a key. */
export interface Known {
  /** The committed version, as it is stored. */
  version: Buffer | undefined;
  /** Both are set only for a key that is flagged as marked. */
  mark: Mark | undefined;
  digest: string | undefined;
}

export function committedOf({ version }: Known): Stored | null {
  return version ? decodeVersion(version, 0).after : null;
}

/** Reads up on the keys in these rows. Nothing comes back for -1, nor for a key that is new or was seen before. */
export async function readKnown(ground: Ground, wanted: ArrayLike<number>): Promise<(Known | undefined)[]> {
  const { rows } = ground.table;
  const known: (Known | undefined)[] = [];
  const present: number[] = [];
  const marked: Known[] = [];
  for (let n = 0; n < wanted.length; n++) {
    const row = wanted[n]!;
    const flags = row < 0 || rows[row + USER] !== 0 ? ABSENT : rows[row + FLAGS]! & (ABSENT | MARKED);
    const digest = flags & MARKED ? digestText(rows, row + DIGEST) : undefined;
    known.push(flags === ABSENT ? undefined : { version: undefined, mark: undefined, digest });
    if (flags & MARKED) marked.push(known[n]!);
    if ((flags & ABSENT) === 0) present.push(n);
  }
  const versions = await ground.versions.readBytes(present.map((n) => addressAt(rows, wanted[n]!)));
  for (let at = 0; at < present.length; at++) known[present[at]!]!.version = versions[at];
  if (marked.length > 0) {
    const marks = await ground.readMarks(marked.map(({ digest }) => digest!));
    for (const key of marked) key.mark = marks.get(key.digest!);
  }
  return known;
}
