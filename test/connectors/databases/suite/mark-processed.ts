import { describe, expect, test } from 'vitest';
import { calling, pipeline, reasonsOf, transform } from '../pipelines.ts';
import { AWKWARD_TEXT, CONTACTS, contact, numbered, PEOPLE } from '../support.ts';

const synced = { synced: true };
const containing = (...texts) => texts.map((text) => expect.stringContaining(text));

export function markProcessedTests(system) {
  const mark = (table, config) => ({
    type: 'mark_processed',
    config: { connector: 'source', [system.target]: table, ...config },
  });
  /** `settings` is a part of a JSONata object. */
  const computedMark = (table, settings) => ({
    type: 'mark_processed',
    config: `{ "connector": "source", "${system.target}": "${table}", ${settings} }`,
  });

  /** Runs the steps that `stepsOf` gives on a table of `rows`. With `input`, that is the one item. */
  async function run(stepsOf, { rows = PEOPLE, ...options } = {}) {
    const table = await system.table(CONTACTS, rows);
    const steps = [...(options.input ? [transform('[input]')] : []), ...stepsOf(table)];
    const summary = await (await pipeline(system, steps))(options);
    return { summary, reasons: reasonsOf(summary), rows: await system.rows(table) };
  }

  test('a delta pass marks the pending rows by their id, and the next pass finds none', async () => {
    const done = contact(4, 'Alan', { synced: true, destination_id: 'old' });
    const table = await system.table(CONTACTS, [...PEOPLE, done]);
    const pass = await pipeline(system, [
      calling(system.read(table, 'synced')),
      transform('{ "id": input.id, "created": { "id": input.id * 100 } }'),
      computedMark(table, '"fields": { "synced": true, "destination_id": $string(input.created.id) }'),
    ]);
    expect(await pass()).toMatchObject({ status: 'committed', items: { done: 3 } });
    expect(await system.rows(table)).toEqual([
      ...PEOPLE.map((row) => ({ ...row, synced: true, destination_id: `${row.id}00` })),
      done,
    ]);
    expect(await pass()).toMatchObject({ status: 'committed', items: { done: 0 } });
  });

  test('the item is passed on unchanged', async () => {
    const events = [];
    await run(
      (table) => [
        calling(system.read(table)),
        mark(table, { fields: synced }),
        { type: 'log', config: '{ "message": "after", "data": input }' },
      ],
      { onEvent: (event) => events.push(event) },
    );
    expect(events.filter(({ type }) => type === 'log').map(({ data }) => data)).toEqual(PEOPLE);
  });

  test.each([
    ['key_column names the field', { name: 'Grace' }, { key_column: 'name', fields: synced }, synced],
    ["key wins over the item's field", { id: 1 }, { key: 2, fields: synced }, synced],
    ['set stands for fields', { id: 2 }, { set: synced }, synced],
    ['fields wins over set', { id: 2 }, { fields: synced, set: { name: 'x' } }, synced],
    ['also when it is empty', { id: 2 }, { fields: {}, set: synced }, {}],
    ['a value is bound', { id: 2 }, { fields: { name: AWKWARD_TEXT } }, { name: AWKWARD_TEXT }],
    ['null empties a field', { id: 2 }, { fields: { name: null } }, { name: null }],
  ])('%s', async (_, input, config, written) => {
    const { summary, rows } = await run((table) => [mark(table, config)], { input });
    expect(summary).toMatchObject({ status: 'committed', items: { done: 1 } });
    expect(rows).toEqual([PEOPLE[0], { ...PEOPLE[1], ...written }, PEOPLE[2]]);
  });

  test('0 is a key like any other', async () => {
    const { rows } = await run((table) => [mark(table, { fields: synced })], {
      rows: [contact(0, 'Ada')],
      input: { id: 0 },
    });
    expect(rows).toEqual([contact(0, 'Ada', synced)]);
  });

  test.each([{}, { fields: {} }, { fields: {}, unset: [] }])('with %j no update is issued', async (config) => {
    const { summary } = await run(() => [mark('no_such_table', config)], { input: { id: 9 } });
    expect(summary).toMatchObject({ status: 'committed', items: { done: 1 } });
  });

  test.each([
    ['the item has no key', { name: 'Ada' }, {}, 'mark_processed requires key or key_column on input'],
    ["the item's key is null", { id: null }, {}, 'mark_processed requires key or key_column on input'],
    ['the key is null', { id: 1 }, { key: null }, 'mark_processed requires key or key_column on input'],
    ['no row matches', { id: 9 }, {}, `No ${system.noun} of`],
    ['several rows match', { name: 'Ada' }, { key_column: 'name' }, `Several ${system.noun}s of`],
    ['the key is an operator', { id: { $ne: null } }, {}, `No ${system.noun} of`],
  ])('the item fails, and nothing changes, if %s', async (_, input, config, reason) => {
    const before = [...PEOPLE, contact(4, 'Ada')];
    const { summary, reasons, rows } = await run((table) => [mark(table, { ...config, fields: synced })], {
      rows: before,
      input,
    });
    expect(summary).toMatchObject({ status: 'undelivered', items: { done: 0, failed: 1 } });
    expect(reasons).toEqual(containing(reason));
    expect(rows).toEqual(before);
  });

  test('an item that fails stops no other', async () => {
    const { summary, rows } = await run((table) => [
      calling(system.read(table)),
      computedMark(table, '"key": input.id = 2 ? 9 : input.id, "fields": { "synced": true }'),
    ]);
    expect(summary.items).toMatchObject({ done: 2, failed: 1 });
    expect(rows.map((row) => row.synced)).toEqual([true, null, true]);
  });

  test('a connector of another kind, or no table, is refused before anything runs', async () => {
    const slots = { source: { type: 'http', base_url: 'http://127.0.0.1:1' } };
    const onHttp = await pipeline(system, [mark('contacts', { fields: synced })], slots);
    await expect(onHttp()).rejects.toThrow('mark_processed requires a SQL or MongoDB connector');
    const nowhere = await pipeline(system, [mark(undefined, { fields: synced })]);
    await expect(nowhere()).rejects.toThrow('mark_processed requires table or collection');
  });

  describe('after a reply has replaced the item', () => {
    const replaced = (table) => [calling(system.read(table, 'synced')), transform('{ "id": 9 }')];
    const before = [contact(3, 'Edsger'), contact(9, 'Alan', { synced: false })];

    test("the row that has the reply's id is not marked", async () => {
      const { reasons, rows } = await run((table) => [...replaced(table), mark(table, { fields: synced })], {
        rows: before,
      });
      expect(reasons).toEqual(containing('Pass "key"'));
      expect(rows).toEqual(before);
    });

    test('key names the row that was read', async () => {
      const settings = '"key": $source.id, "fields": { "destination_id": $string(input.id) }';
      const { rows } = await run((table) => [...replaced(table), computedMark(table, settings)], { rows: before });
      expect(rows).toEqual([contact(3, 'Edsger', { destination_id: '9' }), before[1]]);
    });
  });

  test('a dry run marks nothing', async () => {
    const { summary, rows } = await run((table) => [calling(system.read(table)), mark(table, { fields: synced })], {
      dryRun: true,
    });
    expect(summary).toMatchObject({ status: 'dry-run', items: { done: 3 } });
    expect(rows).toEqual(PEOPLE);
  });

  test('a table of several pages is read, looked into and marked over one connection', async () => {
    const table = await system.table(
      CONTACTS,
      numbered(1200, (id) => contact(id, 'x')),
    );
    const [method, args] = system.read(await system.table(CONTACTS, [PEOPLE[0]]));
    const lookUp = `$callMethod(${JSON.stringify({ connector: 'source', method, ...args })})`;
    const steps = [
      calling(system.read(table, 'synced')),
      transform(`{ "id": input.id, "name": input.id % 100 = 0 ? ${lookUp}[0].name : input.name }`),
      computedMark(table, '"fields": { "synced": true, "name": input.name }'),
    ];
    const source = { ...system.slot, ...(system.slot.url && { max_connections: 1 }) };
    const summary = await (await pipeline(system, steps, { source }))();
    expect(summary).toMatchObject({ status: 'committed', items: { done: 1200 } });
    expect(await system.rows(table)).toEqual(numbered(1200, (id) => contact(id, id % 100 === 0 ? 'Ada' : 'x', synced)));
  });

  if (system.target === 'table') {
    test('unset is refused for a table', async () => {
      const { reasons, rows } = await run((table) => [mark(table, { fields: synced, unset: ['name'] })], {
        input: { id: 1 },
      });
      expect(reasons).toEqual(containing('is a table'));
      expect(rows).toEqual(PEOPLE);
    });

    test('a big key and exact values survive a transform', async () => {
      const values = system.values.filter(([, , json]) => typeof json === 'string');
      const columnsOf = (prefix) => Object.fromEntries(values.map(([type], i) => [`${prefix}${i}`, type]));
      const table = await system.table({ id: 'bigint', ...columnsOf('v'), ...columnsOf('copy') });
      const literals = values.map(([, literal]) => literal);
      await system.execute(
        `insert into ${table} (id, ${Object.keys(columnsOf('v'))}) values (7300000000000000001, ${literals})`,
      );
      await system.execute(`insert into ${table} (id) values (7300000000000000002)`);
      const copying = await pipeline(system, [
        calling(['select', { sql: `select * from ${table} where v0 is not null` }]),
        transform(`{ "id": input.id, "copies": { ${values.map((_, i) => `"copy${i}": input.v${i}`)} } }`),
        computedMark(table, '"fields": input.copies'),
      ]);
      expect(await copying()).toMatchObject({ status: 'committed', items: { done: 1 } });
      const equal = values.map((_, i) => `copy${i} = v${i}`).join(' and ');
      expect(
        await system.execute(`select 1 as n from ${table} where id = 7300000000000000001 and ${equal}`),
      ).toHaveLength(1);
      expect(await system.execute(`select 1 as n from ${table} where copy0 is null`)).toHaveLength(1);
    });
  } else {
    test.each([
      [{ unset: ['name', 'destination_id'] }, { id: 1, synced: null }],
      [
        { unset: ['name'], fields: synced },
        { id: 1, synced: true, destination_id: null },
      ],
    ])('%j removes fields', async (config, document) => {
      const { rows } = await run((table) => [mark(table, config)], { input: { id: 1 } });
      expect(rows).toEqual([document, PEOPLE[1], PEOPLE[2]]);
    });

    test('an ObjectId survives a transform', async () => {
      const { summary, rows } = await run((collection) => [
        calling(['find', { collection, filter: { id: { $lt: 3 } } }]),
        transform('{ "_id": input._id, "greeting": "Hello, " & input.name }'),
        computedMark(collection, '"key_column": "_id", "fields": { "destination_id": input.greeting }'),
      ]);
      expect(summary.status).toBe('committed');
      expect(rows.map((row) => row.destination_id)).toEqual(['Hello, Ada', 'Hello, Grace', null]);
    });
  }
}
