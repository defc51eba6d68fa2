import { ABSENT, BLOCK, FLAGS, MARKED, OFFSET } from '../../ledger/entries.ts';
import { type KeyTable, ROW_WORDS, USER } from '../../ledger/key-table.ts';
import { recordOf } from './judge.ts';
import { readKnown } from './known.ts';
import { outsideScope } from './scope.ts';
import type { ScanState } from './state.ts';

const KEYS_PER_READ = 2048;

/** Stages a delete for each key in the scope that the destination may have and the input lacked. */
export async function stageDeletes(scan: ScanState, signal: AbortSignal | undefined): Promise<void> {
  const { ground, judge, stager, scope } = scan;
  const candidates = unseenRows(ground.table);
  for (let done = 0; done < candidates.length; done += KEYS_PER_READ) {
    signal?.throwIfAborted();
    const rows = candidates.slice(done, done + KEYS_PER_READ);
    for (const [n, known] of (await readKnown(ground, rows)).entries()) {
      const { committed, mark, digest } = known!;
      const verdict = judge.vanished(committed, mark);
      const latest = mark?.doubts.at(-1) ?? mark?.failure ?? mark?.pending;
      const stored = verdict?.before ?? (latest && recordOf(latest));
      if (!stored || (scope.length > 0 && outsideScope(ground.layouts.parse(stored), scope))) continue;
      if (!verdict) scan.settled.push(digest!);
      else stager.stage(ground.table.rows, rows[n]!, verdict);
    }
    if (stager.isFull) await ground.save(stager.take());
  }
}

/** In the order in which their records were stored. */
function unseenRows({ rows, end }: KeyTable): number[] {
  const unseen: number[] = [];
  for (let row = 0; row < end; row += ROW_WORDS) {
    if (rows[row + USER] === 0 && (rows[row + FLAGS]! & (ABSENT | MARKED)) !== ABSENT) unseen.push(row);
  }
  return unseen.sort((a, b) => rows[a + BLOCK]! - rows[b + BLOCK]! || rows[a + OFFSET]! - rows[b + OFFSET]!);
}
