import type { Writing } from '../../ledger/context.ts';
import {
  BLOCK,
  copyWords,
  DIGEST,
  ENTRY_WORDS,
  EntryList,
  FLAGS,
  MARKED,
  OFFSET,
  RESEND,
  sameFingerprint,
} from '../../ledger/entries.ts';
import { USER } from '../../ledger/key-table.ts';
import { COMMITTED } from '../../ledger/part-log.ts';
import { outcomeOf, type Part, parts } from '../../ledger/parts.ts';
import { appendSegment, rangesOf } from '../../ledger/segments.ts';
import { BlockWriter } from '../../ledger/versions.ts';
import { saveStaging } from '../ledger-ground.ts';
import type { Chunk } from './intake.ts';
import type { ItemDoubts } from './item-doubts.ts';
import type { Sifted } from './sift.ts';

/** Stages the items that passed. A key has at most one uncommitted value in a part: the latest. */
export async function stageItems(
  writing: Writing,
  part: Part,
  chunk: Chunk<unknown>,
  { passed, refreshed }: Sifted,
  doubts: ItemDoubts,
): Promise<void> {
  const { sql, collection, host } = writing;
  const log = await writing.logOf(part);
  const own = await log.keys(sql);
  const blocks = new BlockWriter(collection.nextBlock);
  const entries = new EntryList();
  const entry = new Uint32Array(ENTRY_WORDS);
  const replaced: number[] = [];
  const { findings } = outcomeOf(part);
  for (const { position, before } of passed) {
    const row = own.find(chunk.digests, 4 * position);
    const isOut = row >= 0 && (log.states[own.rows[row + USER]!]! & COMMITTED) === 0;
    if (isOut && sameFingerprint(own.rows, row, chunk.fingerprints, 4 * position)) continue;
    if (isOut) replaced.push(own.rows[row + USER]!);
    const change = {
      op: before ? 'update' : 'add',
      inDoubt: doubts.doubted.has(position),
      before,
      after: chunk.storedAt(position),
      note: undefined,
    } as const;
    const { block, offset, length } = blocks.append(log.total + entries.count, change);
    copyWords(chunk.fingerprints, 4 * position, entry, 0, 4);
    copyWords(chunk.digests, 4 * position, entry, DIGEST, 3);
    entry[FLAGS] = length;
    entry[BLOCK] = block;
    entry[OFFSET] = offset;
    // With two values out, a commit of the key cannot say which one the destination has.
    entries.push(entry, 0, (isOut ? RESEND : 0) | (doubts.marked.has(position) ? MARKED : 0));
    if (!isOut) findings[before ? 'updated' : 'added']++;
  }
  findings.unchanged += chunk.firsts.length - passed.length;
  const staged = part.staged + entries.count - replaced.length;
  await saveStaging(writing, part, {
    blocks: blocks.take(),
    nextBlock: blocks.nextId,
    from: log.total,
    entries: entries.take(),
    refreshed,
  });
  if (replaced.length > 0)
    await appendSegment(sql, collection, {
      kind: 'withdrawn',
      part: part.id,
      ranges: rangesOf(replaced.sort((a, b) => a - b)),
    });
  await parts.update(sql, part, { staged, touchedAt: host.now(), outcome: JSON.stringify({ findings }) });
}
