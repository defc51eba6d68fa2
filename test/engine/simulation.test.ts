import { describe, expect, test } from 'vitest';
import { ITEM_JOBS, RECORD_JOBS } from './simulation/jobs.ts';
import { FAULTS } from './simulation/scheduler.ts';
import { Simulation, simulate } from './simulation/simulation.ts';

// scripts/simulate.mjs asks for other seeds.
const [FIRST, COUNT] = (process.env.DELTAMARK_SEEDS ?? '1 300').split(' ').map(Number);

test('after any seeded history, a clean run makes the destination equal the source', {
  timeout: 60_000 + 1000 * COUNT,
}, async () => {
  const totals = {};
  const failed = [];
  for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
    const counts = await simulate(seed).catch((error) => void failed.push({ seed, error }));
    for (const [name, count] of Object.entries(counts ?? {})) totals[name] = (totals[name] ?? 0) + count;
  }
  if (process.env.DELTAMARK_SEEDS) console.log(JSON.stringify({ seeds: COUNT, failed: failed.length, ...totals }));
  const [shortest] = failed.toSorted((a, b) => a.error.message.length - b.error.message.length);
  if (shortest) {
    const seeds = failed.slice(0, 20).map(({ seed }) => seed);
    throw new Error(`${failed.length} seeds fail (${seeds.join(', ')}). Seed ${shortest.seed}:`, {
      cause: shortest.error,
    });
  }
  // A simulation that never met the hard cases would prove nothing.
  if (COUNT >= 100)
    for (const name of ['faults', 'lateWrites', 'repeats']) expect(totals[name], name).toBeGreaterThan(COUNT / 20);
});

test('a seed always stands for the same history', async () => {
  for (const seed of [1, 2, 5]) expect(await simulate(seed)).toEqual(await simulate(seed));
});

describe('a fault at each call in turn, after which the source goes back', () => {
  const rows = (quantities) => new Map(Object.entries(quantities).map(([id, qty]) => [id, { id, zone: 'east', qty }]));
  const cases = [
    ...Object.keys(RECORD_JOBS).map((name) => [name, RECORD_JOBS, 'table', { a: '2', c: '1' }]),
    ...Object.keys(ITEM_JOBS).map((name) => [name, ITEM_JOBS, 'items', { a: '2', b: '2' }]),
  ];

  test.each(cases)('%s', async (name, jobs, form, next) => {
    for (const fault of FAULTS) {
      let at = 0;
      for (let reached = true; reached; at++) {
        const sim = new Simulation(1, form);
        const { faults } = await sim.play(async () => {
          sim.source = rows({ a: '1', b: '1' });
          await sim.cleanRun();
          sim.source = rows(next);
          sim.scheduler.nextFault = () => (sim.scheduler.counts.calls === at ? fault : undefined);
          sim.start(jobs, name);
          await sim.scheduler.drive();
          sim.source = rows({ a: '1', b: '1' });
        });
        reached = faults > 0;
      }
      expect(at).toBeGreaterThan(4);
    }
  });
});
