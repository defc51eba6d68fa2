import { expect, test } from 'vitest';
import { AWKWARD_TEXT, CONTACTS, connect, contact, failure, numbered, PEOPLE } from '../support.ts';

const synced = { synced: true };

export function writeBackTests(system) {
  test('each mark of a batch has its own outcome', async () => {
    const rows = [...PEOPLE, contact(4, 'Ada')];
    const table = await system.table(CONTACTS, rows);
    const { mark } = await connect(system);
    const outcomes = await mark(
      table,
      { key: 2, fields: { synced: true, destination_id: AWKWARD_TEXT } },
      { key: null, fields: synced },
      { key: 9, fields: synced },
      { keyColumn: 'name', key: 'Ada', fields: synced },
      { key: 9, fields: {} },
      { keyColumn: 'name', key: 'Edsger', fields: { synced: false } },
    );
    expect(outcomes).toEqual([
      undefined,
      failure('refused', 'is null'),
      failure('gone', `No ${system.noun} of "${table}" has "id" = 9.`),
      failure('refused', `Several ${system.noun}s of "${table}" have "name" = "Ada", so none was changed.`),
      undefined,
      undefined,
    ]);
    expect(await system.rows(table)).toEqual([
      rows[0],
      contact(2, 'Grace', { synced: true, destination_id: AWKWARD_TEXT }),
      contact(3, 'Edsger', { synced: false }),
      rows[3],
    ]);
  });

  test('marks that the database refuses stop no other', async () => {
    const rows = numbered(20, (id) => ({ id, code: `old ${id}` }));
    const table = await system.table({ id: 'key', code: 'unique' }, rows);
    const { mark } = await connect(system);
    const clashes = (id) => id === 7 || id === 20;
    const outcomes = await mark(
      table,
      ...rows.map(({ id }) => ({ key: id, fields: { code: `new ${clashes(id) ? 1 : id}` } })),
    );
    expect(outcomes).toEqual(rows.map(({ id }) => (clashes(id) ? failure('duplicate') : undefined)));
    expect(await system.rows(table)).toEqual(
      rows.map(({ id }) => ({ id, code: `${clashes(id) ? 'old' : 'new'} ${id}` })),
    );
  });

  test('of two marks on one row the later wins, and one that changes no value succeeds', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { mark } = await connect(system);
    const marks = ['first', 'second', 'second'].map((id) => ({ key: 1, fields: { destination_id: id } }));
    expect(await mark(table, ...marks)).toEqual([undefined, undefined, undefined]);
    expect((await system.rows(table))[0].destination_id).toBe('second');
  });

  test('a mark sees what the marks before it wrote', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { mark } = await connect(system);
    const outcomes = await mark(
      table,
      { key: 1, fields: { destination_id: 'a' } },
      { keyColumn: 'destination_id', key: 'a', fields: synced },
    );
    expect(outcomes).toEqual([undefined, undefined]);
    expect((await system.rows(table))[0]).toEqual(contact(1, 'Ada', { synced: true, destination_id: 'a' }));
  });

  test.each([
    ['name', 0],
    ['name', true],
    ['name', '%'],
    ['name', "' or ''='"],
    ['name', ['Ada']],
    ['name', { $ne: null }],
    ['name', { $regularExpression: { pattern: '^Ada', options: '' } }],
    ['id', '3rd'],
    ['id', 1.4],
    ['id', [1]],
    ['id', { $gt: 2 }],
  ])('in %s, the key %j matches nothing', async (keyColumn, key) => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { mark } = await connect(system);
    expect(await mark(table, { keyColumn, key, fields: synced })).toEqual([failure('gone')]);
    expect(await system.rows(table)).toEqual(PEOPLE);
  });

  test('rows that are marked while their table is read all come, and once', async () => {
    const count = 2500;
    const table = await system.table(
      CONTACTS,
      numbered(count, (id) => contact(id, `Person ${id}`)),
    );
    const { start, mark } = await connect(system, system.slot.url ? { max_connections: 1 } : {});
    const pages = [];
    for await (const page of start(...system.read(table, 'synced'))) {
      pages.push(page.map((row) => row.id));
      await mark(table, ...page.map(({ id }) => ({ key: id, fields: synced })));
    }
    expect(pages.length).toBeGreaterThan(1);
    expect(pages.flat().sort((a, b) => a - b)).toEqual(numbered(count, (id) => id));
    expect(await system.rows(table)).toEqual(numbered(count, (id) => contact(id, `Person ${id}`, synced)));
  });

  test('batches that cross each other on two connections both get through', async () => {
    const table = await system.table(
      CONTACTS,
      numbered(60, (id) => contact(id, 'x')),
    );
    const [first, second] = [await connect(system), await connect(system)];
    const outcomes = await Promise.all([
      first.mark(table, ...numbered(60, (id) => ({ key: id, fields: synced }))),
      second.mark(table, ...numbered(60, (id) => ({ key: 61 - id, fields: { destination_id: 'd' } }))),
    ]);
    expect(outcomes.flat().filter(Boolean)).toEqual([]);
    expect(await system.rows(table)).toEqual(
      numbered(60, (id) => contact(id, 'x', { synced: true, destination_id: 'd' })),
    );
  });

  test('a read that is left early or stopped frees its connection', async () => {
    const table = await system.table(
      CONTACTS,
      numbered(1500, (id) => contact(id, 'x')),
    );
    const { start, mark } = await connect(system, system.slot.url ? { max_connections: 1 } : {});
    for await (const _ of start(...system.read(table))) break;
    const stop = new AbortController();
    const reading = start(...system.read(table), { signal: stop.signal }).next();
    setImmediate(() => stop.abort(new Error('stopped')));
    await reading.catch((error) => expect(error.message).toBe('stopped'));
    expect(await mark(table, { key: 1, fields: synced })).toEqual([undefined]);
  });
}
