import { describe, expect, test } from 'vitest';
import { connectorSuite } from '../../connectors/databases/suite/suite.ts';
import { CONTACTS, connect, contact, failure, PEOPLE } from '../../connectors/databases/support.ts';
import { postgresSystem } from '../../connectors/databases/systems/postgres.ts';

const system = await postgresSystem();
connectorSuite(system);

describe.skipIf(system.borrowed)('PostgreSQL alone', () => {
  const synced = { synced: true };

  test('numbers inside JSON keep their digits', async () => {
    const { call } = await connect(system);
    const sql = `select '{"id": 7300000000000000001, "price": 0.1234567890123456789, "n": 1.5}'::jsonb as v`;
    expect(await call('select', { sql })).toEqual([
      { v: { id: '7300000000000000001', price: '0.1234567890123456789', n: 1.5 } },
    ]);
  });

  test('a table in another schema is reached, with its domains and enums', async () => {
    await system.execute(`create schema "Sales"; create domain big_id as bigint; create type mood as enum ('ok', 'sad');
      create table "Sales".leads (id big_id primary key, mood mood, moods mood[]);
      insert into "Sales".leads values (7300000000000000001, 'sad', '{sad}')`);
    const { call, mark } = await connect(system);
    const fields = { mood: 'ok', moods: ['ok', 'sad'] };
    expect(await mark('Sales.leads', { key: '7300000000000000001', fields })).toEqual([undefined]);
    expect(await call('select', { table: 'Sales.leads' })).toEqual([
      { id: '7300000000000000001', mood: 'ok', moods: '{ok,sad}' },
    ]);
  });

  test('a query that writes by way of WITH or a function is refused', async () => {
    const table = await system.table({ id: 'serial' }, [{ id: 1 }]);
    const { call } = await connect(system);
    for (const sql of [
      `with d as (delete from ${table} returning id) select * from d`,
      `select nextval('${table}_id_seq')`,
    ]) {
      await expect(call('select', { sql })).rejects.toEqual(failure('refused', 'only reads'));
    }
    expect(await system.rows(table)).toEqual([{ id: 1 }]);
  });

  test('a constraint that is checked at the commit fails only the mark that breaks it', async () => {
    const table = await system.table({ id: 'key', code: 'text unique deferrable initially deferred' }, [
      { id: 1 },
      { id: 2 },
      { id: 3 },
    ]);
    const { mark } = await connect(system);
    const marks = ['a', 'a', 'c'].map((code, i) => ({ key: i + 1, fields: { code } }));
    expect(await mark(table, ...marks)).toEqual([undefined, failure('duplicate'), undefined]);
    expect((await system.rows(table)).map((row) => row.code)).toEqual(['a', null, 'c']);
  });

  test('a primary key does not vouch for the rows of a child table', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    await system.execute(
      `create table ${table}_child () inherits (${table}); insert into ${table}_child (id) values (1)`,
    );
    const { mark } = await connect(system);
    expect(await mark(table, { key: 1, fields: synced })).toEqual([failure('refused', 'Several rows')]);
  });

  test('text with NUL is refused alone', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    const { mark } = await connect(system);
    const outcomes = await mark(table, { key: 1, fields: { name: 'a\0b' } }, { key: 2, fields: synced });
    expect(outcomes).toEqual([failure('refused'), undefined]);
    expect(await system.rows(table)).toEqual([PEOPLE[0], contact(2, 'Grace', synced), PEOPLE[2]]);
  });

  test('a user who may only read is unauthorized to mark', async () => {
    const table = await system.table(CONTACTS, PEOPLE);
    await system.execute(`create user reader; grant select on ${table} to reader`);
    const { call, mark } = await connect(system, { url: system.url.replace('//postgres@', '//reader@') });
    expect(await call('select', { table })).toEqual(PEOPLE);
    await expect(mark(table, { key: 1, fields: synced })).rejects.toEqual(failure('unauthorized', 'permission denied'));
  });
});
