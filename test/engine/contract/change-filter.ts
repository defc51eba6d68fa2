import { expect } from 'vitest';
import { collect, extract, items, pass, rejection, sync } from '../support/runs.ts';

const filter = (ledger, input, options) => ledger.run((run) => run.filterChanges('items', input, options));

export function changeFilterContract(test) {
  test('new and changed items are returned as they were given, in input order', async ({ ledger }) => {
    await pass(ledger, items({ a: 1, b: 1, c: 1 }));
    const input = items({ z: 1, c: 2, b: 1, m: 1, a: 2 }).map((item) => ({ ...item, row: {} }));
    const changed = await filter(ledger, input);
    expect(changed.map((item) => input.indexOf(item))).toEqual([0, 1, 3, 4]);
  });

  test('an item is excluded only once its value is committed', async ({ ledger }) => {
    await ledger.run(async (run) => {
      await run.filterChanges('items', items({ a: 1, b: 1 }));
      await run.commitChanges('items', [{ key: 'b' }]);
    });
    expect(await pass(ledger, items({ a: 1, b: 1 }))).toEqual(items({ a: 1 }));
    expect(await pass(ledger, items({ a: 1, b: 1 }))).toEqual([]);
  });

  test('what is committed is the staged value, whatever has become of the item', async ({ ledger }) => {
    await ledger.run(async (run) => {
      const [item] = await run.filterChanges('items', items({ a: { n: 1 } }));
      item.value.n = 2;
      expect(await run.commitChanges('items', [item])).toBeUndefined();
    });
    expect(await filter(ledger, items({ a: { n: 1 } }))).toEqual([]);
  });

  test('items that an input lacks are kept', async ({ ledger }) => {
    await pass(ledger, items({ a: 1 }));
    await pass(ledger, items({ b: 1 }));
    expect(await pass(ledger, [])).toEqual([]);
    expect(await pass(ledger, items({ a: 1, b: 1 }))).toEqual([]);
  });

  test('a value can be null', async ({ ledger }) => {
    expect(await pass(ledger, items({ a: null }))).toEqual(items({ a: null }));
    expect(await pass(ledger, items({ a: null }))).toEqual([]);
    expect(await pass(ledger, items({ a: 'null' }))).toHaveLength(1);
  });

  test("a value's type, structure, property order and content all count", async ({ ledger }) => {
    for (const a of [1, '1', [1], { x: 1, y: 2 }, { y: 2, x: 1 }, { y: 2, x: 3 }, 2n ** 63n, 2n ** 63n + 1n]) {
      expect(await pass(ledger, items({ a }))).toEqual(items({ a }));
    }
  });

  test('property order can be turned off, and on again, without a storm', async ({ ledger }) => {
    const anyOrder = { ignorePropertyOrder: true };
    await pass(ledger, items({ a: { y: [{ q: 1, p: 2 }], x: 1 } }));
    expect(await pass(ledger, items({ a: { x: 1, y: [{ p: 2, q: 1 }] } }), anyOrder)).toEqual([]);
    expect(await pass(ledger, items({ a: { y: 2, x: 1 } }), anyOrder)).toHaveLength(1);
    expect(await pass(ledger, items({ a: { y: 2, x: 1 } }))).toEqual([]);
  });

  test("keys of any type stay apart, but the order of a key's properties never counts", async ({ ledger }) => {
    const keys = [
      1,
      '1',
      [1],
      { 1: 1 },
      0,
      '',
      false,
      'false',
      [],
      {},
      [null],
      '\0',
      '\ud800',
      '\ud801',
      2n ** 63n,
      2n ** 63n + 1n,
      { a: 1, b: 2 },
    ];
    const input = keys.map((key, value) => ({ key, value }));
    expect(await pass(ledger, input)).toEqual(input);
    expect(
      await pass(ledger, [...input, { key: { b: 2, a: 1 }, value: keys.length - 1 }, { key: 1n, value: 0 }]),
    ).toEqual([]);
  });

  test('a key is required, in filtering, committing and clearing', async ({ ledger }) => {
    await ledger.run(async (run) => {
      await run.filterChanges('items', items({ a: 1 }));
      for (const item of [{ key: null, value: 1 }, { value: 1 }, null]) {
        for (const call of [
          run.filterChanges('items', [item]),
          run.commitChanges('items', [item]),
          ledger.clearChanges('items', [item]),
        ].map(rejection)) {
          expect((await call).name).toBe('DeltamarkError');
        }
      }
    });
  });

  test('a value that cannot be serialized is an error that names the item', async ({ ledger }) => {
    const error = await rejection(filter(ledger, items({ a: 1, sku9: { price: Number.NaN } })));
    expect(error.code).toBe('BAD_VALUE');
    expect(error.message).toMatch(/sku9.*price/);
  });

  test('a repeated key and value is returned once, at its first place', async ({ ledger }) => {
    const input = [...items({ a: 1, b: 1 }), ...items({ a: 1 })];
    expect((await pass(ledger, input)).map((item) => input.indexOf(item))).toEqual([0, 1]);
    expect(await pass(ledger, input)).toEqual([]);
  });

  test('a key with two values is an error, also if one is unchanged, and stages nothing', async ({ ledger }) => {
    await pass(ledger, items({ a: 1 }));
    await ledger.run(async (run) => {
      for (const [first, second] of [
        [1, 2],
        [2, 1],
        [2, 3],
      ]) {
        const input = [...items({ n: 1, a: first }), ...items({ a: second })];
        expect(await rejection(run.filterChanges('items', input))).toMatchObject({ code: 'DUPLICATE_KEY' });
      }
      expect(await rejection(run.commitChanges('items', [{ key: 'n' }]))).toMatchObject({ code: 'NOT_STAGED' });
    });
  });

  test('collections are independent', async ({ ledger }) => {
    for (const collection of ['a', 'A', 'a ', "a'; --", 'a\0', '%']) {
      expect(await pass(ledger, items({ a: 1 }), { collection })).toHaveLength(1);
    }
  });

  test('a collection is shared within an environment, and not beyond', async ({ ledger, world }) => {
    await pass(ledger, items({ a: 1 }));
    expect(await filter(await world.open(), items({ a: 1 }))).toEqual([]);
    const staging = await world.open({ environment: 'staging' });
    expect(await pass(staging, items({ a: 1 }))).toHaveLength(1);
    await staging.clearChanges('items', [{ key: 'a' }]);
    expect(await filter(ledger, items({ a: 1 }))).toEqual([]);
    const [{ run }] = (await ledger.listRuns()).runs;
    expect(await rejection(staging.resumeRun(run))).toMatchObject({ code: 'NOT_FOUND' });
    expect(await ledger.listEnvironments()).toEqual(['default', 'staging']);
  });

  test('a name is required, and may have 986 characters of any size', async ({ ledger }) => {
    const longest = Array.from({ length: 986 }, (_, n) => String.fromCodePoint(0x20000 + n * 37)).join('');
    await pass(ledger, items({ a: 1 }), { collection: longest });
    expect(await pass(ledger, items({ a: 1 }), { collection: longest })).toEqual([]);
    expect(await ledger.listCollections()).toMatchObject([{ name: longest, holds: 'items', count: 1 }]);
    expect(await rejection(pass(ledger, [], { collection: `${longest}x` }))).toMatchObject({ code: 'LIMIT_EXCEEDED' });
    expect(await rejection(pass(ledger, [], { collection: '' }))).toMatchObject({ code: 'USAGE' });
  });

  test('a commit needs a filter of the same collection in the same run', async ({ ledger }) => {
    await filter(ledger, items({ a: 1 }));
    await ledger.run(async (run) => {
      await run.filterChanges('other', items({ a: 1 }));
      expect(await rejection(run.commitChanges('items', [{ key: 'a' }]))).toMatchObject({ code: 'NOT_STAGED' });
    });
    expect(await filter(ledger, items({ a: 1 }))).toHaveLength(1);
  });

  test('a commit with one key that was never staged commits nothing', async ({ ledger }) => {
    await ledger.run(async (run) => {
      await run.filterChanges('items', [{ key: 1, value: 1 }]);
      expect(await rejection(run.commitChanges('items', [{ key: 1 }, { key: '1' }]))).toMatchObject({
        code: 'NOT_STAGED',
      });
    });
    expect(await filter(ledger, [{ key: 1, value: 1 }])).toHaveLength(1);
  });

  test('a nested run inherits nothing', async ({ ledger }) => {
    await ledger.run(async (outer) => {
      const changed = await outer.filterChanges('items', items({ a: 1 }));
      expect(await rejection(ledger.run((inner) => inner.commitChanges('items', changed)))).toMatchObject({
        code: 'NOT_STAGED',
      });
      expect(await filter(ledger, items({ a: 1 }))).toHaveLength(1);
      await outer.commitChanges('items', changed);
    });
    expect(await filter(ledger, items({ a: 1 }))).toEqual([]);
  });

  test("a run's id carries it to another process", async ({ ledger, world }) => {
    const run = await ledger.startRun({ kind: 'filter', id: 'nightly' });
    await run.filterChanges('items', items({ a: 1 }));
    await run.leaveOpen();
    world.kill(ledger);
    const next = await world.open();
    const resumed = await next.startRun({ kind: 'filter', id: 'nightly' });
    await resumed.filterChanges('items', items({ b: 1 }));
    await resumed.commitChanges('items', [{ key: 'a' }, { key: 'b' }]);
    expect(await filter(next, items({ a: 1, b: 1 }))).toEqual([]);
  });

  test('a cleared key is new again, and the others stay', async ({ ledger, world }) => {
    await pass(ledger, items({ a: 1, b: 1 }));
    expect(await (await world.open()).clearChanges('items', [{ key: 'a' }, { key: 'a' }])).toBeUndefined();
    expect(await ledger.listCollections()).toMatchObject([{ count: 1 }]);
    expect(await pass(ledger, items({ a: 1, b: 1 }))).toEqual(items({ a: 1 }));
  });

  test('clearing succeeds for a key, or a collection, that has no baseline', async ({ ledger }) => {
    await ledger.clearChanges('items', [{ key: 'a' }]);
    expect(await ledger.listCollections()).toEqual([]);
    await pass(ledger, [{ key: 1, value: 1 }]);
    await ledger.clearChanges('items', [{ key: '1' }]);
    expect(await pass(ledger, [{ key: 1, value: 1 }])).toEqual([]);
  });

  test('a value that returns to its baseline is returned only on request', async ({ ledger }) => {
    const settle = { settleDoubts: true };
    await pass(ledger, items({ a: 'A' }), settle);
    await filter(ledger, items({ a: 'B' }), settle);
    expect(await pass(ledger, items({ a: 'A' }))).toEqual([]);
    expect(await pass(ledger, items({ a: 'A' }), settle)).toEqual(items({ a: 'A' }));
    expect(await pass(ledger, items({ a: 'A' }), settle)).toEqual([]);
  });

  test('a dry run stores nothing', async ({ ledger }) => {
    expect(await filter(ledger, items({ a: 1 }), { dryRun: true })).toHaveLength(1);
    expect(await ledger.listCollections()).toEqual([]);
  });

  test('a stream returns items before its input has ended, and they can be committed on the way', async ({
    ledger,
  }) => {
    const total = 20_000;
    let read = 0;
    async function* input() {
      for (read = 0; read < total; read++) yield { key: read, value: read % 5000 === 0 ? 'new' : 'old' };
      yield { key: 0, value: 'new' };
    }
    await pass(
      ledger,
      Array.from({ length: total }, (_, key) => ({ key, value: 'old' })),
    );
    const returned = [];
    await ledger.run(async (run) => {
      for await (const item of run.filterChangesStream('items', input())) {
        returned.push({ key: item.key, early: read < total });
        await run.commitChanges('items', [item]);
      }
    });
    expect(returned).toMatchObject([{ key: 0, early: true }, { key: 5000 }, { key: 10_000 }, { key: 15_000 }]);
    expect(await ledger.run((run) => collect(run.filterChangesStream('items', input())))).toEqual([]);
  });

  test.for([[['a']], [undefined]])(
    'a resend of %j outlasts the later commit of a new item',
    async ([keys], { ledger }) => {
      await ledger.run(async (run) => {
        const changed = await run.filterChanges('items', items({ a: 1 }));
        await ledger.resend('items', keys);
        await run.commitChanges('items', changed);
      });
      expect(await pass(ledger, items({ a: 1 }))).toHaveLength(1);
      expect(await pass(ledger, items({ a: 1 }))).toEqual([]);
      expect((await ledger.check()).damage).toEqual([]);
    },
  );

  test('calls of one run may overlap', async ({ ledger }) => {
    const input = Array.from({ length: 30 }, (_, key) => ({ key, value: key }));
    await ledger.run((run) =>
      Promise.all(input.map(async (item) => run.commitChanges('items', await run.filterChanges('items', [item])))),
    );
    expect(await filter(ledger, input)).toEqual([]);
  });

  test('a collection holds items or records, never both', async ({ ledger }) => {
    await pass(ledger, items({ a: 1 }));
    await sync(ledger, extract({ a: 1 }));
    expect(await rejection(sync(ledger, extract({ a: 1 }), { collection: 'items' }))).toMatchObject({
      code: 'COLLECTION_MISMATCH',
    });
    expect(await rejection(pass(ledger, items({ a: 1 }), { collection: 'c' }))).toMatchObject({
      code: 'COLLECTION_MISMATCH',
    });
  });

  test('a run that has ended takes no more calls', async ({ ledger }) => {
    const run = await ledger.run((run) => run);
    expect(await rejection(run.filterChanges('items', items({ a: 1 })))).toMatchObject({ code: 'RUN_ENDED' });
  });
}
