import { expect, test } from 'vitest';
import { AWKWARD_TEXT, CONTACTS, connect, contact, failure, numbered, PEOPLE } from '../support.ts';
import { uniqueName } from '../systems/sql.ts';

export function sqlMethodTests(system) {
  test('select binds the parameters of a query', async () => {
    const table = await system.table(CONTACTS, [...PEOPLE, contact(4, AWKWARD_TEXT)]);
    const { call } = await connect(system);
    const sql = `select id from ${table} where name = ${system.placeholder}`;
    expect(await call('select', { sql, params: [AWKWARD_TEXT] })).toEqual([{ id: 4 }]);
    expect(await call('select', { sql, params: ["' or ''='"] })).toEqual([]);
  });

  test('select takes a table, with columns, a filter, an order and a limit', async () => {
    const table = await system.table(CONTACTS, [...PEOPLE, contact(4, null)]);
    const { call } = await connect(system);
    const ids = async (args) => (await call('select', { table, order_by: ['id'], ...args })).map((row) => row.id);
    expect(await call('select', { table, columns: ['NAME'], filter: { id: 2 } })).toEqual([{ name: 'Grace' }]);
    expect(await ids({ order_by: ['-id'], limit: 2 })).toEqual([4, 3]);
    expect(await ids({ filter: { name: ['Ada', null] } })).toEqual([1, 4]);
    expect(await ids({ filter: { name: null, id: 4 } })).toEqual([4]);
    expect(await ids({ filter: { id: [] } })).toEqual([]);
  });

  test('select changes nothing, whatever it is given', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { call } = await connect(system);
    for (const sql of [
      `delete from ${table}`,
      `drop table ${table}`,
      `select 1 as a; delete from ${table} where id = 1; select 2 as a`,
    ]) {
      await expect(call('select', { sql })).rejects.toEqual(failure('refused'));
    }
    expect(await system.rows(table)).toEqual(PEOPLE);
    expect(await call('delete', { table, filter: { id: 1 } })).toEqual({ count: 1 });
  });

  test('select refuses two columns of one name, of which a record would lose one', async () => {
    const { call } = await connect(system);
    await expect(call('select', { sql: 'select 1 as a, 2 as a' })).rejects.toEqual(failure('refused', 'named "a"'));
  });

  test('a query that is wrong is refused, and the connector goes on', async () => {
    const { call } = await connect(system, system.slot.url ? { max_connections: 1 } : {});
    await expect(call('select', { sql: 'select from from' })).rejects.toEqual(failure('refused', '(source)'));
    await expect(call('select', { sql: `select 1 where 'a' = ${system.placeholder}` })).rejects.toEqual(
      failure('refused'),
    );
    expect(await call('select', { sql: 'select 1 as a' })).toEqual([{ a: 1 }]);
  });

  test('insert gives the id, and tells a duplicate from other refusals', async () => {
    const table = await system.table({ id: 'serial', email: 'unique', age: 'integer check (age >= 0)' });
    const { call } = await connect(system);
    const insert = (data) => call('insert', { table, data });
    expect(await insert({ email: 'ada@example.com' })).toEqual({ id: 1 });
    expect(await insert({})).toEqual({ id: 2 });
    await expect(insert({ email: 'ada@example.com' })).rejects.toEqual(failure('duplicate'));
    await expect(insert({ email: 'grace@example.com', age: -1 })).rejects.toEqual(failure('refused'));
    expect(await system.rows(table)).toHaveLength(2);
  });

  test('update and delete count the rows that match, changed or not', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { call } = await connect(system);
    const update = { table, data: { synced: true, name: null }, filter: { id: [1, 2, 9] } };
    expect(await call('update', update)).toEqual({ count: 2 });
    expect(await call('update', update)).toEqual({ count: 2 });
    expect(await call('delete', { table, filter: { id: 2 } })).toEqual({ count: 1 });
    expect(await call('delete', { table, filter: { id: 2 } })).toEqual({ count: 0 });
    expect(await system.rows(table)).toEqual([contact(1, null, { synced: true }), PEOPLE[2]]);
  });

  test('update and delete refuse a filter that has ended up empty', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { call } = await connect(system);
    await expect(call('update', { table, data: { name: 'x' }, filter: {} })).rejects.toThrow('at least one column');
    await expect(call('delete', { table, filter: {} })).rejects.toThrow('at least one column');
    expect(await system.rows(table)).toEqual(PEOPLE);
  });

  test('upsert updates the row that has the key, and adds one otherwise', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { call } = await connect(system);
    const upsert = (data, key) => call('upsert', { table, data, key });
    expect(await upsert({ id: 1, synced: true })).toEqual({ created: false });
    expect(await upsert({ name: 'Grace', destination_id: 'g' }, 'name')).toEqual({ created: false });
    expect(await upsert({ id: 4, name: 'Edsger' })).toEqual({ created: true });
    await expect(upsert({ name: 'Edsger', synced: true }, 'name')).rejects.toEqual(failure('refused', 'Several rows'));
    await expect(upsert({ name: 'Alan' })).rejects.toEqual(failure('refused', 'no value for its key "id"'));
    expect(await system.rows(table)).toEqual([
      contact(1, 'Ada', { synced: true }),
      contact(2, 'Grace', { destination_id: 'g' }),
      PEOPLE[2],
      contact(4, 'Edsger'),
    ]);
  });

  test('upserts of one key at once add one row, also without a unique index', async () => {
    const table = await system.table({ name: 'text', visits: 'integer' });
    const { call } = await connect(system);
    await Promise.all(numbered(12, (visits) => call('upsert', { table, key: 'name', data: { name: 'Ada', visits } })));
    expect(await system.rows(table)).toHaveLength(1);
  });

  test('any name of a table or column is quoted', async () => {
    const columns = { id: 'key', order: 'text', 'a"b`c]d\'e?; --': 'text', 'with.dot': 'text', constructor: 'text' };
    const table = await system.table(columns, [], `${uniqueName()} "o'x\`]. y`);
    const { call, mark } = await connect(system);
    const fields = (text) =>
      Object.fromEntries(
        Object.keys(columns)
          .slice(1)
          .map((name) => [name, text]),
      );
    await call('insert', { table, data: { id: 1, ...fields('old') } });
    expect(await mark(table, { keyColumn: 'order', key: 'old', fields: fields('new') })).toEqual([undefined]);
    expect(await system.rows(table)).toEqual([{ id: 1, ...fields('new') }]);
    expect(await call('select', { table, filter: fields('new') })).toEqual([{ id: 1, ...fields('new') }]);
  });

  test('a column named __proto__ is an ordinary one', async () => {
    const table = await system.table(JSON.parse('{"id":"key","__proto__":"text"}'));
    const { call } = await connect(system);
    const row = '{"id":1,"__proto__":"kept"}';
    await call('insert', { table, data: JSON.parse(row) });
    expect(JSON.stringify(await call('select', { table }))).toBe(`[${row}]`);
  });

  test('a table or column that is not there is named, with a guess', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { call } = await connect(system);
    await expect(call('select', { table: 'nowhere' })).rejects.toEqual(failure('refused', 'no table "nowhere"'));
    await expect(call('insert', { table, data: { nmae: 'x' } })).rejects.toMatchObject({
      message: `The table "${table}" has no column "nmae".`,
      hint: expect.stringContaining('Did you mean "name"?'),
    });
  });

  test('a column that is added while the connector is open is read too', async () => {
    const table = await system.table({ id: 'key' }, [{ id: 1 }]);
    const { call } = await connect(system);
    await call('select', { table });
    await system.execute(`alter table ${table} add note varchar(20)`);
    expect(await call('select', { table })).toEqual([{ id: 1, note: null }]);
  });
}
