import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, test } from 'vitest';
import { World } from './world.ts';

/** A `test` whose context has a `world` with a new ledger, the `ledger` itself, and on request an `otherWorld`. */
export function ledgerTest(newLocation, otherLocation = newLocation) {
  const worldAt =
    (locate) =>
    // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's dependencies from this pattern.
    async ({}, use) => {
      const world = new World(await locate());
      await use(world);
      await world.close();
    };
  return test.extend({
    world: worldAt(newLocation),
    otherWorld: worldAt(otherLocation),
    ledger: async ({ world }, use) => use(await world.open()),
  });
}

/** Gives the function that names new SQLite files, which are removed after the test file. */
export function sqliteFiles() {
  const folder = mkdtempSync(join(tmpdir(), 'deltamark-engine-'));
  let files = 0;
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return () => join(folder, `${++files}.db`);
}
