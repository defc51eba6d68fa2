// `filterChanges` and `commitChanges` on SQLite, within this process.
import assert from 'node:assert/strict';
import { openLedger } from '../../dist/index.js';
import { compare, timeCall, typical } from '../measure.mjs';
import { count } from '../report.mjs';
import { fileBaseline } from '../sides.mjs';
import { createRandom } from '../workload/random.mjs';

const COLLECTION = 'items';
const SMALL_CALLS = 50;
const LATER_COMMITS = 500;

const item = (key, version) => ({ key, value: { name: `Customer ${key}`, email: `c${key}@example.com`, version } });
const itemsOf = (size, versionOf = () => 0) => Array.from({ length: size }, (_, key) => item(key, versionOf(key)));

/** Opens the ledger for one run, so that nothing is served from what an earlier run left in memory. */
async function inRun(store, body) {
  const ledger = await openLedger({ store });
  try {
    return await ledger.run(body);
  } finally {
    await ledger.close();
  }
}

async function filter(run, items, expected) {
  const changed = await run.filterChanges(COLLECTION, items);
  assert.equal(changed.length, expected);
  return changed;
}

async function filterAndCommit(run, items) {
  await run.commitChanges(COLLECTION, await filter(run, items, items.length));
}

async function commitSingly(run, items) {
  for (const one of items) await filterAndCommit(run, [one]);
}

async function baselineOf(dir, name, ...bodies) {
  const baseline = fileBaseline(dir, name);
  const store = baseline.restore();
  for (const body of bodies) await inRun(store, body);
  baseline.keep();
  return baseline;
}

function timeRun(baseline, body) {
  const store = baseline.restore();
  return timeCall(() => inRun(store, body));
}

async function tenKeys({ dir, records, pairs }) {
  async function callsOn(size) {
    const baseline = await baselineOf(dir, `of-${size}`, (run) => filterAndCommit(run, itemsOf(size)));
    return () => {
      const [store, random, stride] = [baseline.restore(), createRandom(size), Math.floor(size / 10)];
      return timeCall(async () => {
        for (let call = 1; call <= SMALL_CALLS; call++) {
          const items = Array.from({ length: 10 }, (_, index) => item(index * stride + random(stride), call));
          await inRun(store, (run) => filterAndCommit(run, items));
        }
      });
    };
  }
  const label = `${SMALL_CALLS} filters and commits of 10 keys`;
  const runs = { ours: await callsOn(records), peer: await callsOn(1000) };
  return compare({ label, against: 'a collection of 1,000', target: 2, pairs, ...runs });
}

async function singleCommits({ dir, records, pairs }) {
  const items = itemsOf(records, (key) => (key % 10 === 0 ? 1 : 0));
  const edited = items.filter(({ value }) => value.version === 1);
  const fresh = await baselineOf(dir, 'fresh', (run) => filterAndCommit(run, items));
  const worn = await baselineOf(
    dir,
    'worn',
    (run) => filterAndCommit(run, itemsOf(records)),
    (run) => commitSingly(run, edited),
  );
  const later = itemsOf(LATER_COMMITS).map(({ key }) => item(key * Math.floor(records / LATER_COMMITS), 2));
  const after = (what, body) =>
    compare({
      ...{ label: `${what} after ${count(edited.length)} single-key commits`, against: 'a fresh ledger' },
      ...{ target: 2, pairs, ours: () => timeRun(worn, body), peer: () => timeRun(fresh, body) },
    });
  return [
    await after(`${LATER_COMMITS} more commits`, (run) => commitSingly(run, later)),
    await after('A filter of all items', (run) => filter(run, items, 0)),
  ];
}

async function throughput({ dir, records, pairs }) {
  /** Only the items that are measured are in memory: every major garbage collection has to walk them all. */
  async function rate(label, baseline, versionOf, expected) {
    const [items, taken] = [itemsOf(records, versionOf), []];
    for (let turn = 0; turn < pairs; turn++) taken.push(await timeRun(baseline, (run) => filter(run, items, expected)));
    const perSecond = records / typical(taken).wall;
    return { label, figure: `${count(perSecond)} a second`, target: '250,000', met: perSecond >= 250_000 };
  }
  const loaded = await baselineOf(dir, 'loaded', (run) => filterAndCommit(run, itemsOf(records)));
  const edited = (key) => (key % 100 === 0 ? 1 : 0);
  return [
    await rate('Filtering items in memory, all new', fileBaseline(dir, 'empty'), () => 0, records),
    await rate('Filtering items in memory, 1% changed', loaded, edited, Math.ceil(records / 100)),
  ];
}

export const cases = { 'ten-keys': tenKeys, 'single-commits': singleCommits, 'filter-rate': throughput };
