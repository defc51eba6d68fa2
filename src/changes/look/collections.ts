import { type Collection, listCollections, nameOf, settingsOf } from '../../ledger/collections.ts';
import type { Context } from '../../ledger/context.ts';
import { digestWords } from '../../ledger/entries.ts';
import { KeyTable } from '../../ledger/key-table.ts';
import { leavesDoubt, PartLog } from '../../ledger/part-log.ts';
import { parts, statusOf } from '../../ledger/parts.ts';
import { runs } from '../../ledger/runs.ts';
import { unsettledParts } from '../../ledger/snapshot.ts';
import type { Sql } from '../../ledger/store.ts';
import type { CollectionView } from '../views.ts';

export function viewCollections({ store }: Context, environment: string): Promise<CollectionView[]> {
  return store.read(async (sql) => {
    const views: CollectionView[] = [];
    for (const collection of await listCollections(sql, environment)) views.push(await viewOf(sql, collection));
    return views;
  });
}

async function viewOf(sql: Sql, collection: Collection): Promise<CollectionView> {
  const { key = [], rules = {} } = settingsOf(collection);
  const last = await parts.get(sql, 'collection = ? ORDER BY id DESC LIMIT 1', collection.id);
  const run = last && (await runs.get(sql, 'id = ?', last.run));
  return {
    name: nameOf(collection),
    holds: collection.holds!,
    key,
    rules,
    count: collection.live,
    inDoubt: await countInDoubt(sql, collection),
    retentionDays: collection.retentionDays,
    ...(last && run
      ? { lastRun: { run: run.label, status: statusOf(last), startedAt: new Date(run.startedAt).toISOString() } }
      : {}),
  };
}

async function countInDoubt(sql: Sql, collection: Collection): Promise<number> {
  const marked = await sql.all<{ digest: string }>(
    'SELECT digest FROM marks WHERE collection = ? AND doubted = 1',
    collection.id,
  );
  const doubted = new KeyTable();
  for (const { digest } of marked) doubted.findOrAdd(digestWords(digest), 0);
  for (const part of await unsettledParts(sql, collection)) {
    const log = await new PartLog(part).catchUp(sql);
    doubted.put(await log.entriesAt(sql, log.select(leavesDoubt)));
  }
  return doubted.count;
}

export function listEnvironments({ store }: Context): Promise<string[]> {
  const query = `SELECT environment FROM collections WHERE holds IS NOT NULL UNION SELECT environment FROM runs
    UNION SELECT environment FROM delivery_collections WHERE environment <> ''`;
  return store.read(async (sql) =>
    (await sql.all<{ environment: string }>(query)).map(({ environment }) => environment).sort(),
  );
}
