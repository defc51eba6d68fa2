import { setImmediate } from 'node:timers/promises';
import { expect } from 'vitest';
import { brief, collect, crashed, extract, find, numbered, rejection, sent, stalled, sync } from '../support/runs.ts';
import { MINUTE, storeFault } from '../support/world.ts';

const deliver = (ledger, records, send, options) =>
  ledger.run(async (run) => (await find(run, records)).deliver(send, options));

export function deliveryContract(test) {
  test('a change that the destination rejects is the only one sent again', async ({ ledger }) => {
    await sync(ledger, extract({ a: 1, b: 1, c: 1 }));
    const summary = await deliver(ledger, extract({ a: 2, b: 2, c: 2 }), ({ key }) => {
      if (key.id === 'b') throw new Error('no b today');
    });
    expect(summary).toMatchObject({ updated: 3, committed: 2 });
    expect((await ledger.showRun(summary.run)).status).toBe('undelivered');
    expect((await ledger.listFailures()).failures).toMatchObject([
      { key: { id: 'b' }, reason: 'no b today', attempts: 1 },
    ]);
    expect(await sent(ledger, extract({ a: 2, b: 2, c: 2 }))).toEqual(['update b? v']);
    expect((await ledger.listFailures()).failures).toEqual([]);
  });

  test('a source that returns to its baseline after a crash is sent', async ({ ledger, world }) => {
    await sync(ledger, extract({ a: 'A' }));
    await crashed(world, extract({ a: 'B' }));
    const { changes } = await sync(ledger, extract({ a: 'A' }));
    expect(changes).toMatchObject([{ op: 'update', after: { v: 'A' }, changed: ['v'], inDoubt: true }]);
    expect(await sent(ledger, extract({ a: 'A' }))).toEqual([]);
  });

  test('a stalled run that wakes after another has finished cannot commit, and its write is undone', async ({
    ledger,
    world,
  }) => {
    const { changes, released } = await stalled(await world.open(), extract({ a: 1 }));
    expect(await rejection(sync(ledger, extract({ a: 2 })))).toMatchObject({ code: 'COLLECTION_BUSY' });
    world.now += 2 * MINUTE;
    await sync(ledger, extract({ a: 2 }));
    expect(await rejection(changes.commit(released[0]))).toMatchObject({ code: 'RUN_SUPERSEDED' });
    expect((await ledger.explain('c', 'a')).committed).toEqual({ id: 'a', v: 2 });
    expect((await sync(ledger, extract({ a: 2 }))).changes).toMatchObject([{ after: { v: 2 }, inDoubt: true }]);
  });

  test('iterating commits nothing, and commitAll leaves out what has failed', async ({ ledger }) => {
    const { run, changes, released } = await stalled(ledger, extract({ a: 1, b: 1 }));
    expect(changes.summary).toMatchObject({ status: 'open', committed: 0 });
    await changes.fail(released[0], 'refused');
    await changes.commitAll();
    await run.end();
    expect(await sent(ledger, extract({ a: 1, b: 1 }))).toEqual(['add a']);
  });

  test('commitAll commits no change that the caller never saw', async ({ ledger }) => {
    await ledger.run(async (run) => (await find(run, extract({ a: 1 }))).commitAll());
    await ledger.run(async (run) => {
      const changes = await find(run, extract({ a: 1, b: 1, c: 1 }));
      for await (const _ of changes) break;
      await changes.commitAll();
    });
    expect(await sent(ledger, extract({ a: 1, b: 1, c: 1 }))).toEqual(['add b', 'add c']);
  });

  test('a failed change may be retried and committed in the same run', async ({ ledger }) => {
    await ledger.run(async (run) => {
      const changes = await find(run, extract({ a: 1, b: 1 }));
      await changes.deliver(({ key }) => key.id === 'b' && Promise.reject(new Error('timeout')));
      const retried = [];
      expect(await changes.deliver((change) => retried.push(change.key.id))).toMatchObject({ status: 'committed' });
      expect(retried).toEqual(['b']);
    });
    expect(await sent(ledger, extract({ a: 1, b: 1 }))).toEqual([]);
  });

  test('what the caller does to a change does not reach the baseline', async ({ ledger }) => {
    await deliver(ledger, extract({ a: 1 }), (change) => Object.assign(change.after, { id: 'z', v: 9 }));
    expect(await sent(ledger, extract({ a: 1 }))).toEqual([]);
  });

  test("another run's change cannot be committed", async ({ ledger }) => {
    const {
      changes: [older],
    } = await sync(ledger, extract({ a: 1 }));
    const { run, changes } = await stalled(ledger, extract({ a: 2 }));
    expect(await rejection(changes.commit(older))).toMatchObject({ code: 'NOT_STAGED' });
    await run.end();
    expect(await sent(ledger, extract({ a: 2 }))).toEqual(['update a? v']);
  });

  test('a change that has been through JSON can be committed', async ({ ledger }) => {
    const { run, changes, released } = await stalled(ledger, extract({ a: 1 }));
    await changes.commit(JSON.parse(JSON.stringify(released[0])));
    await run.end();
    expect(await sent(ledger, extract({ a: 1 }))).toEqual([]);
  });

  test('as many calls are under way as concurrency allows, and each change is sent once', async ({ ledger }) => {
    const calls = { now: 0, most: 0, ids: [] };
    const send = async ({ key }) => {
      calls.most = Math.max(calls.most, ++calls.now);
      calls.ids.push(key.id);
      await setImmediate();
      calls.now--;
    };
    expect(await deliver(ledger, numbered(100), send, { concurrency: 8 })).toMatchObject({
      status: 'committed',
      committed: 100,
    });
    expect([calls.most, calls.ids]).toEqual([8, numbered(100).map(({ id }) => id)]);
  });

  test('an abort stops the sending, and keeps what was delivered', async ({ ledger }) => {
    const controller = new AbortController();
    const send = ({ key }) => key.id === 'k2' && controller.abort();
    await Promise.allSettled([deliver(ledger, numbered(4), send, { signal: controller.signal })]);
    expect(await sent(ledger, numbered(4))).toEqual(['add k3', 'add k4']);
  });

  test('a store that fails stops the delivery with its error, and nothing is lost', async ({ ledger, world }) => {
    const delivered = [];
    const intercept = (call) => (delivered.length > 0 ? Promise.reject(storeFault()) : call());
    const failing = await world.open({ intercept });
    const error = await rejection(deliver(failing, numbered(3), (change) => delivered.push(change)));
    expect(error.code).toBe('STORE_UNAVAILABLE');
    world.kill(failing);
    expect((await sync(ledger, numbered(3))).changes.map(({ key }) => key.id)).toEqual(['k1', 'k2', 'k3']);
  });

  test('a throw ends the run as failed, keeps its commits and reaches the caller', async ({ ledger }) => {
    const thrown = new Error('out of paper');
    const body = async (run) => {
      const changes = await find(run, extract({ a: 1, b: 1 }));
      await changes.commit((await collect(changes))[0]);
      throw thrown;
    };
    expect(await rejection(ledger.run(body))).toBe(thrown);
    expect((await ledger.listRuns()).runs).toMatchObject([{ status: 'failed', problem: { message: 'out of paper' } }]);
    expect(await sent(ledger, extract({ a: 1, b: 1 }))).toEqual(['add b?']);
  });

  test('only the pages that were fetched are committed', async ({ ledger }) => {
    await sync(ledger, extract({ a: 1, b: 1 }));
    await ledger.run(async (run) => {
      const changes = await find(run, extract({ a: 2, n: 1, o: 1 }));
      expect(brief((await changes.releasePage({ op: 'add', limit: 1 })).changes)).toEqual(['add n']);
      expect(await rejection(changes.commitKeys(['o']))).toMatchObject({ code: 'NOT_STAGED' });
      await changes.commitAll();
    });
    expect(await sent(ledger, extract({ a: 2, n: 1, o: 1 }))).toEqual(['update a v', 'add o', 'delete b']);
  });
}
