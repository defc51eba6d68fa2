import { describe, expect } from 'vitest';
import {
  brief,
  collect,
  crashed,
  extract,
  find,
  items,
  pass,
  pausing,
  refused,
  rejection,
  sent,
  stalled,
  sync,
} from '../support/runs.ts';
import { DAY, MINUTE } from '../support/world.ts';

const A = extract({ a: 'A' });
const B = extract({ a: 'B' });
const C = extract({ a: 'C' });

export function lifeOfARunContract(test) {
  describe('doubt and id are durable before the release', () => durableDoubts(test));
  describe('an id is reused only to retry the latest release', () => ids(test));
  describe('a key in doubt gets all that the destination may lack', () => settling(test));
  describe('a commit clears only the doubts of runs that had ended', () => lateRuns(test));
  describe('resend, clear and adopt supersede open runs, and upkeep keeps doubts', () => interventions(test));
  describe('a repeated commit writes nothing', () => repeatedCommits(test));
  describe('a contested item is returned once more', () => contestedItems(test));
}

function durableDoubts(test) {
  test('a kill inside the first call to the destination leaves both', async ({ ledger, world }) => {
    await sync(ledger, A);
    const dying = await world.open();
    const taken = [];
    const send = (change) => {
      taken.push(change);
      world.kill(dying);
    };
    await rejection(dying.run(async (run) => (await find(run, B)).deliver(send)));
    expect((await sync(ledger, B)).changes).toEqual([{ ...taken[0], inDoubt: true }]);
  });

  test('a throw leaves doubt', async ({ ledger }) => {
    await sync(ledger, A);
    await ledger.run(async (run) => (await find(run, B)).deliver(() => Promise.reject(new Error('timeout'))));
    expect(await sent(ledger, A)).toEqual(['update a? v']);
  });

  test('a failure leaves doubt only if it says so', async ({ ledger }) => {
    await sync(ledger, extract({ a: 1, b: 1 }));
    const { run, changes, released } = await stalled(ledger, extract({ a: 2, b: 2 }));
    await changes.fail(released[0], 'refused');
    await changes.fail(released[1], 'timeout', { inDoubt: true });
    await run.end();
    expect(await sent(ledger, extract({ a: 1, b: 1 }))).toEqual(['update b? v']);
  });

  test('what was staged and never released leaves none', async ({ ledger, world }) => {
    await sync(ledger, A);
    const dying = await world.open();
    await find(await dying.startRun({ kind: 'library' }), B);
    world.kill(dying);
    expect(await sent(ledger, A)).toEqual([]);
  });

  test("a definite failure does not remove an earlier run's doubt", async ({ ledger, world }) => {
    await sync(ledger, A);
    await crashed(world, B);
    await refused(ledger, B);
    expect(await sent(ledger, A)).toEqual(['update a? v']);
  });

  test('nor that of an earlier attempt in the same run', async ({ ledger }) => {
    await sync(ledger, A);
    const { run, changes, released } = await stalled(ledger, B);
    await changes.fail(released[0], 'timeout', { inDoubt: true });
    await changes.fail(released[0], 'refused');
    await run.end();
    expect(await sent(ledger, A)).toEqual(['update a? v']);
  });
}

function ids(test) {
  test('a retry has the same id, after a crash and after a refusal', async ({ ledger, world }) => {
    await sync(ledger, extract({ a: 1, b: 1 }));
    const next = extract({ a: 2, n: 1 });
    const attempts = [await crashed(world, next), await refused(ledger, next), (await sync(ledger, next)).changes];
    const [first, ...retries] = attempts.map((changes) => changes.map(({ id }) => id));
    expect(new Set(first).size).toBe(3);
    expect(retries).toEqual([first, first]);
  });

  test('a value that returns after another was released has a new id', async ({ ledger, world }) => {
    await sync(ledger, A);
    const releases = [...(await crashed(world, B)), ...(await crashed(world, C)), ...(await sync(ledger, B)).changes];
    expect(new Set(releases.map(({ id }) => id)).size).toBe(3);
  });

  test('a retry sends the stored payload, and that is what is committed', async ({ ledger, world }) => {
    const day = (v, at) => [{ id: 'a', v, at }];
    await sync(ledger, day(1, 'mon'), { ignore: ['at'] });
    const [first] = await crashed(world, day(2, 'tue'));
    expect((await sync(ledger, day(2, 'wed'))).changes).toEqual([{ ...first, inDoubt: true }]);
    expect((await sync(ledger, day(3, 'thu'))).changes[0].before).toEqual({ id: 'a', v: 2, at: 'tue' });
  });
}

function settling(test) {
  test('changed covers the baseline and every doubted value', async ({ ledger, world }) => {
    const record = (x, y, z, more) => [{ id: 'a', same: 0, x, y, z, ...more }];
    await sync(ledger, record(0, 0, 0));
    await crashed(world, record(1, 0, 0));
    await crashed(world, record(0, 1, 0, { extra: 1 }));
    const [change] = (await sync(ledger, record(0, 0, 1))).changes;
    expect(change).toMatchObject({ op: 'update', before: record(0, 0, 0)[0], inDoubt: true });
    expect(change.changed.toSorted()).toEqual(['extra', 'x', 'y', 'z']);
  });

  test('a doubted add is added again, whole', async ({ ledger, world }) => {
    await crashed(world, A);
    expect((await sync(ledger, B)).changes).toMatchObject([{ op: 'add', before: null, after: B[0], inDoubt: true }]);
  });

  test('a doubted add that vanished is deleted as it was released, and only where deletes may be inferred', async ({
    ledger,
    world,
  }) => {
    const kept = extract({ kept: 1 });
    await sync(ledger, kept);
    await crashed(world, [...kept, ...B]);
    for (const limited of [{ partial: true }, { scope: { v: 1 } }])
      expect(await sent(ledger, kept, limited)).toEqual([]);
    expect(await sent(ledger, [...kept, { v: 'keyless' }], { onBadRecord: 'skip' })).toEqual([]);
    expect((await sync(ledger, kept)).changes).toMatchObject([{ op: 'delete', before: B[0], inDoubt: true }]);
    expect(await sent(ledger, kept)).toEqual([]);
  });

  test('a refused add that vanished needs nothing', async ({ ledger }) => {
    await refused(ledger, A);
    expect(await sent(ledger, extract({ b: 1 }))).toEqual(['add b']);
    expect((await ledger.listFailures()).failures).toEqual([]);
  });

  test('a record that returns after a doubted delete is an add', async ({ ledger, world }) => {
    await sync(ledger, A);
    await crashed(world, [], { allowDeletes: true });
    expect(await sent(ledger, A)).toEqual(['add a?']);
    expect(await ledger.listCollections()).toMatchObject([{ count: 1, inDoubt: 0 }]);
  });
}

function lateRuns(test) {
  test('a late write during a later run outlasts that run’s commit', async ({ ledger, world }) => {
    await sync(ledger, A);
    const late = await stalled(await world.open(), B);
    world.now += 2 * MINUTE;
    const later = await stalled(ledger, C);
    await rejection(late.changes.commit(late.released[0]));
    await later.changes.commitAll();
    await later.run.end();
    expect(await sent(ledger, C)).toEqual(['update a? v']);
    expect(await sent(ledger, C)).toEqual([]);
  });

  test('a superseded run releases nothing more', async ({ ledger }) => {
    const run = await ledger.startRun({ kind: 'library' });
    const changes = await find(run, A);
    await run.leaveOpen();
    await sync(ledger, B);
    const delivered = [];
    expect(await rejection(collect(changes))).toMatchObject({ code: 'RUN_SUPERSEDED' });
    expect(await rejection(changes.deliver((change) => delivered.push(change)))).toMatchObject({
      code: 'RUN_SUPERSEDED',
    });
    expect([delivered, await sent(ledger, B)]).toEqual([[], []]);
  });

  test('a late commit is refused and puts its keys in doubt, with new ids', async ({ ledger, world }) => {
    await sync(ledger, A);
    const { run, released } = await stalled(ledger, B);
    await run.leaveOpen();
    const [unsettled] = await crashed(world, C);
    expect(await rejection((await ledger.resumeRun(run.id)).commitAll())).toMatchObject({ code: 'RUN_SUPERSEDED' });
    const { changes } = await sync(ledger, C);
    expect(brief(changes)).toEqual(['update a? v']);
    expect([released[0].id, unsettled.id]).not.toContain(changes[0].id);
  });

  test('a scan that stalled is superseded by a plan that was applied meanwhile', async ({ ledger, world }) => {
    await sync(ledger, A);
    const plan = await ledger.startRun({ kind: 'library' });
    await find(plan, B, { plan: true });
    const scanning = await world.open();
    const records = pausing(C, async () => {
      world.now += 2 * MINUTE;
      await (await plan.apply()).deliver(() => {});
      await plan.end();
    });
    expect(await rejection(sync(scanning, records))).toMatchObject({ code: 'RUN_SUPERSEDED' });
    expect((await sync(ledger, C)).changes).toMatchObject([{ before: B[0] }]);
  });

  test('a late write that timed out is in doubt as well', async ({ ledger, world }) => {
    await sync(ledger, A);
    const slow = await world.open();
    const send = async () => {
      world.now += 2 * MINUTE;
      await sync(ledger, C);
      throw new Error('timeout');
    };
    await Promise.allSettled([slow.run(async (run) => (await find(run, B)).deliver(send))]);
    expect(await sent(ledger, C)).toEqual(['update a? v']);
  });

  test('a commit after the run has ended is refused, and loses nothing', async ({ ledger }) => {
    await sync(ledger, A);
    const { run, changes, released } = await stalled(ledger, B);
    await run.end();
    await sync(ledger, C);
    expect((await rejection(changes.commit(released[0]))).code).toMatch(/^RUN_(ENDED|SUPERSEDED)$/);
    expect(await sent(ledger, C)).toEqual(['update a? v']);
  });
}

function interventions(test) {
  const INTERVENTIONS = {
    resend: (ledger) => ledger.resend('c', ['a']),
    'resend of all': (ledger) => ledger.resend('c'),
    clear: (ledger) => ledger.clearChanges('c', [{ key: 'a' }]),
    adopt: (ledger) => sync(ledger, A, { adopt: true }),
  };
  for (const [name, intervene] of Object.entries(INTERVENTIONS)) {
    test(`${name} supersedes an open run and forces a new id`, async ({ ledger }) => {
      await sync(ledger, A);
      const { run, released } = await stalled(ledger, B);
      await run.leaveOpen();
      await intervene(ledger);
      expect((await ledger.showRun(run.id)).status).toBe('superseded');
      const { changes } = await sync(ledger, B);
      expect(changes).toMatchObject([{ after: B[0] }]);
      expect(changes[0].id).not.toBe(released[0].id);
    });
  }

  test('adopting keeps doubts', async ({ ledger, world }) => {
    await sync(ledger, A);
    await crashed(world, [...B, { id: 'n' }]);
    await sync(ledger, C, { adopt: true });
    expect(await sent(ledger, C)).toEqual(['update a? v', 'delete n?']);
  });

  test('expiry, retention and compaction keep doubts and pending ids', async ({ ledger, world }) => {
    const { changes: earlier } = await sync(ledger, extract({ a: 1, b: 1 }));
    const { run, released } = await stalled(ledger, extract({ a: 2, b: 2, n: 1 }));
    await run.leaveOpen();
    for (const _ of ['expires', 'is dropped']) {
      world.now += 100 * DAY;
      await ledger.compact();
    }
    expect(await rejection(ledger.showRun(run.id))).toMatchObject({ code: 'NOT_FOUND' });
    const { changes } = await sync(ledger, extract({ a: 2, b: 1 }));
    expect(brief(changes)).toEqual(['update a? v', 'update b? v', 'delete n?']);
    expect(changes[0].id).toBe(released[0].id);
    expect(new Set([...earlier, ...released, ...changes].map(({ id }) => id)).size).toBe(7);
  });

  test('reset starts new ids', async ({ ledger, world }) => {
    const [first] = await crashed(world, A);
    await ledger.reset('c');
    const { changes } = await sync(ledger, A);
    expect(brief(changes)).toEqual(['add a']);
    expect(changes[0].id).not.toBe(first.id);
  });
}

function repeatedCommits(test) {
  const logOf = (world) => world.sql('SELECT seq FROM segments ORDER BY collection, seq');

  test('of a change, even after a later run has moved on', async ({ ledger, world }) => {
    const { run, changes, released } = await stalled(ledger, extract({ a: 1, b: 1 }));
    await Promise.all([changes.commit(released[0]), changes.commit(released[0])]);
    expect(changes.summary.committed).toBe(1);
    await run.leaveOpen();
    await sync(ledger, extract({ a: 2, b: 2 }));
    const before = await logOf(world);
    await changes.commit(released[0]);
    expect(await logOf(world)).toEqual(before);
    expect(await sent(ledger, extract({ a: 2, b: 2 }))).toEqual([]);
  });

  test("of an item, so it cannot undo another run's commit or a clear", async ({ ledger, world }) => {
    await ledger.run(async (run) => {
      const changed = await run.filterChanges('items', items({ a: 1, b: 1 }));
      await run.commitChanges('items', changed);
      await pass(ledger, items({ a: 2 }));
      await ledger.clearChanges('items', [{ key: 'b' }]);
      const before = await logOf(world);
      await run.commitChanges('items', changed);
      expect(await logOf(world)).toEqual(before);
    });
    expect(await pass(ledger, items({ a: 2, b: 1 }))).toEqual(items({ b: 1 }));
  });
}

function contestedItems(test) {
  const OTHERS = {
    staged: (ledger, input) => ledger.run((run) => run.filterChanges('items', input)),
    committed: pass,
  };
  for (const [name, other] of Object.entries(OTHERS)) {
    test(`if another run has meanwhile ${name} a different value, but not an equal one`, async ({ ledger, world }) => {
      await ledger.run(async (run) => {
        const changed = await run.filterChanges('items', items({ a: 1, b: 1 }));
        await other(await world.open(), items({ a: 2, b: 1 }));
        await run.commitChanges('items', changed);
      });
      expect(await pass(ledger, items({ a: 1, b: 1 }))).toEqual(items({ a: 1 }));
      expect(await pass(ledger, items({ a: 1, b: 1 }))).toEqual([]);
    });
  }

  test('if this run staged two', async ({ ledger }) => {
    await ledger.run(async (run) => {
      for (const a of [1, 2]) await run.filterChanges('items', items({ a }));
      await run.commitChanges('items', [{ key: 'a' }]);
    });
    expect(await pass(ledger, items({ a: 2 }))).toEqual(items({ a: 2 }));
    expect(await pass(ledger, items({ a: 2 }))).toEqual([]);
  });

  test('but not if this run committed the first before it staged the second', async ({ ledger }) => {
    await ledger.run(async (run) => {
      for (const a of [1, 2]) await run.commitChanges('items', await run.filterChanges('items', items({ a })));
    });
    expect(await pass(ledger, items({ a: 2 }))).toEqual([]);
  });
}
