import { DeltamarkError, messageOf } from '../../core/errors.ts';
import { formatCount } from '../../core/text.ts';
import { Baseline } from '../../ledger/baseline.ts';
import { blocksIn, readBlocks, VersionReader } from '../../ledger/blocks.ts';
import { type Collection, collections, listCollections, nameOf } from '../../ledger/collections.ts';
import type { Context } from '../../ledger/context.ts';
import { damaged } from '../../ledger/damage.ts';
import { everyDelivery, listDeliveryCollections } from '../../ledger/deliveries.ts';
import { BLOCK, DIGEST, digestText, ENTRY_WORDS } from '../../ledger/entries.ts';
import { sharedKernel } from '../../ledger/kernel.ts';
import { Layouts } from '../../ledger/layouts.ts';
import { everyMark } from '../../ledger/marks.ts';
import { COMMITTED, PartLog } from '../../ledger/part-log.ts';
import { outcomeOf, type Part, parts } from '../../ledger/parts.ts';
import { BASELINE_KINDS, readSegments } from '../../ledger/segments.ts';
import type { Sql } from '../../ledger/store.ts';
import { contentsOf } from '../contents.ts';
import type { CheckReport, Damage } from '../views.ts';
import { liveRows, recordsAt } from './baseline-records.ts';

const BLOCKS_PER_READ = 128;

/** Runs one check, and says whether it passed. */
type Examine = (place: string, body: () => Promise<unknown>) => Promise<boolean>;

/** Checks every collection of every environment, each on one snapshot. */
export async function check(context: Context): Promise<CheckReport> {
  const { store } = context;
  const report: CheckReport = { collections: 0, records: 0, damage: [] };
  const examiner =
    (where: Pick<Damage, 'collection'>): Examine =>
    async (place, body) => {
      try {
        await body();
        return true;
      } catch (error) {
        if (error instanceof DeltamarkError && error.code !== 'STORE_DAMAGED') throw error;
        const problem =
          error instanceof DeltamarkError ? String(error.details.problem) : `it cannot be read (${messageOf(error)})`;
        report.damage.push({ ...where, place, problem });
        return false;
      }
    };
  await examiner({})('the store', async () => {
    for (const problem of await store.verify()) report.damage.push({ place: 'the store', problem });
    for (const listed of await store.read((sql) => listCollections(sql))) {
      await store.read(async (sql) => {
        const collection = await collections.get(sql, 'id = ?', listed.id);
        if (!collection) return;
        report.collections++;
        report.records += collection.live;
        await checkCollection(sql, context, collection, examiner({ collection: nameOf(collection) }));
      });
    }
    for (const { id, name } of await store.read((sql) => listDeliveryCollections(sql))) {
      report.collections++;
      await examiner({ collection: name })('the deliveries', async () => {
        for await (const page of everyDelivery((body) => store.read(body), id)) report.records += page.length;
      });
    }
  });
  return report;
}

async function checkCollection(sql: Sql, context: Context, collection: Collection, examine: Examine): Promise<void> {
  const ids = (
    await sql.all<{ id: number }>('SELECT id FROM blocks WHERE collection = ? ORDER BY id', collection.id)
  ).map(({ id }) => id);
  const broken = new Set<number>();
  for (let done = 0; done < ids.length; done += BLOCKS_PER_READ) {
    const some = ids.slice(done, done + BLOCKS_PER_READ);
    if (await readBlocks(sql, collection.id, some).catch(() => undefined)) continue;
    for (const id of some)
      if (!(await examine(`block ${id}`, () => readBlocks(sql, collection.id, [id])))) broken.add(id);
  }
  await examine('the baseline', () => checkBaseline(sql, context, collection, broken));
  await examine('the log', async () => {
    for await (const _ of readSegments(sql, collection, { after: 0, kinds: BASELINE_KINDS }));
  });
  await examine('the doubts', async () => {
    for await (const _ of everyMark(sql, collection.id));
  });
  const present = new Set(ids);
  for (const part of await parts.all(sql, 'collection = ? ORDER BY id', collection.id)) {
    const run = await sql.get<{ label: string }>('SELECT label FROM runs WHERE id = ?', part.run);
    await examine(`run ${run?.label ?? part.run}`, () => checkPart(sql, part, present));
  }
}

/** Every entry leads to a record with its key. */
async function checkBaseline(
  sql: Sql,
  { keySeed }: Context,
  collection: Collection,
  broken: ReadonlySet<number>,
): Promise<void> {
  const contents = contentsOf(collection, await Layouts.load(sql, collection.id));
  const { table } = await Baseline.whole(sql, collection);
  const live = liveRows(table);
  if (live.length !== collection.live)
    throw damaged(`it has ${formatCount(live.length)} keys, and should have ${formatCount(collection.live)}`);
  const sound = live.filter((row) => !broken.has(table.rows[row + BLOCK]!));
  const digest = new Uint32Array(4);
  for await (const records of recordsAt(table, sound, new VersionReader(blocksIn(sql, collection.id)))) {
    for (const { row, stored } of records) {
      sharedKernel().digestKey(keySeed, contents.partsOf(stored), digest, 0);
      if (table.find(digest, 0) !== row)
        throw damaged(`the entry ${digestText(table.rows, row + DIGEST)} leads to another key`);
    }
  }
  if (sound.length < live.length)
    throw damaged(`${formatCount(live.length - sound.length)} of its records lie in damaged blocks`);
}

async function checkPart(sql: Sql, part: Part, blocks: ReadonlySet<number>): Promise<void> {
  outcomeOf(part);
  const log = await new PartLog(part).catchUp(sql);
  if (log.total < part.staged || log.select((state) => (state & COMMITTED) !== 0).length !== part.committed) {
    throw damaged('a segment of its log is missing');
  }
  for (const segment of log.staged) {
    const entries = await log.entriesOf(sql, segment);
    for (let at = BLOCK; at < entries.length; at += ENTRY_WORDS)
      if (!blocks.has(entries[at]!)) throw damaged(`block ${entries[at]} is missing`);
  }
}
