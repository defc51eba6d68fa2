import { afterAll, expect, test } from 'vitest';
import { isDatabaseUrl } from '../../../src/app/database-url.ts';
import { readDatabase } from '../../../src/app/read-database.ts';
import { jsonLines, workspace } from '../../support/command.ts';
import { CONTACTS, connect, contact, numbered, PEOPLE } from './support.ts';
import { sqliteSystem } from './systems/sqlite.ts';

const system = sqliteSystem();
afterAll(() => system.stop());

test('a query that fails midway releases nothing, and leaves the baseline whole', async () => {
  const table = await system.table(
    CONTACTS,
    numbered(3000, (id) => contact(id, '1')),
  );
  const { run } = workspace();
  const args = ['changes', system.url, '--query', `select id, json(name) as name from ${table}`, '-c', 'c', '-k', 'id'];
  await run([...args, '--adopt']);
  await system.set(table, 1, 'name', '2');
  await system.set(table, 2900, 'name', '{');
  expect(await run(args)).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining('malformed JSON') });
  await system.set(table, 2900, 'name', '1');
  expect(jsonLines((await run(args)).stdout)).toMatchObject([{ op: 'update', key: { id: 1 } }]);
});

test('keys that a double cannot tell apart are two records, with every digit', async () => {
  const query = 'select 7300000000000000001 as id union all select 7300000000000000002';
  const { stdout } = await workspace().run(['changes', system.url, '--query', query, '-c', 'c', '-k', 'id']);
  expect(jsonLines(stdout).map(({ after }) => after.id)).toEqual(['7300000000000000001', '7300000000000000002']);
});

test('diff compares one table of two databases', async () => {
  const other = sqliteSystem();
  const table = await system.table(CONTACTS, PEOPLE);
  await other.table(CONTACTS, [PEOPLE[0], contact(2, 'Hopper'), PEOPLE[2]], table);
  const { stdout } = await workspace().run(['diff', system.url, other.url, '--table', table, '-k', 'id']);
  await other.stop();
  expect(jsonLines(stdout)).toMatchObject([{ op: 'update', key: { id: 2 }, changed: ['name'] }]);
});

test('a file that is missing is unavailable, and is not created', async () => {
  const { run, exists } = workspace();
  const outcome = await run('changes sqlite:crm.db --table contacts -c c -k id');
  expect(outcome).toMatchObject({ code: 6, stderr: expect.stringContaining('there is no file') });
  expect(exists('crm.db')).toBe(false);
});

test('the rows can be iterated', async () => {
  const rows = [];
  for await (const row of readDatabase(system.url, { table: await system.table(CONTACTS, PEOPLE) })) rows.push(row);
  expect(rows).toEqual(PEOPLE);
});

test.each([
  ['sqlite:a.db', {}, 'either a query or a table'],
  ['sqlite:a.db', { table: 't', query: 'select 1' }, 'either a query or a table'],
  ['sqlite:', { table: 't' }, 'names no file'],
  ['postgres://sync:hunter2@127.0.0.1/crm', {}, 'Reading postgres://127.0.0.1/crm takes'],
  ['mongodb://127.0.0.1/crm', { query: '{}' }, 'No collection'],
  ['mongodb://127.0.0.1/crm', { table: 't', query: '{active: true}' }, 'not a JSON object'],
])('%s with %j is refused', (url, what, reason) => {
  expect(() => readDatabase(url, what)).toThrow(reason);
});

test('a file is not taken for a database', () => {
  expect(['mysql.csv', 'postgres/dump.csv', 'https://example.com/a.csv', 'C:\\a.csv'].filter(isDatabaseUrl)).toEqual(
    [],
  );
});

test.each([
  ['postgres', 'postgres://sync:hunter2#@127.0.0.1:1/crm', 'not valid'],
  ['mysql', 'mysql://sync:hunter2/@127.0.0.1:1/crm', 'not valid'],
  ['mysql', 'mysql://sync:hunter2@127.0.0.1:1/crm?sslmode=require', 'parameter that is not known'],
  ['mssql', 'mssql://sync:hunter2@127.0.0.1:1/crm?encrypt=yes', 'value that is not known'],
  ['mongodb', 'mongodb://sync:hunter2@127.0.0.1:1', 'names no database'],
  ['mongodb', 'mongodb://sync:hunter2%@127.0.0.1:1/crm', 'not valid'],
  ['mongodb', 'mongodb://sync:hunter2@127.0.0.1:1/crm?w=0', 'no write is confirmed'],
])('the %s URL %s is refused, and its password is not shown', async (type, url, reason) => {
  const error = await connect({ slot: { type, url } })
    .then(({ call }) => call('select', { table: 't' }))
    .catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining(reason) });
  expect(`${error.message} ${error.hint} ${error.cause}`).not.toContain('hunter2');
});
