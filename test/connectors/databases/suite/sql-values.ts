import { expect, onTestFinished, test, vi } from 'vitest';
import { connect, failure } from '../support.ts';

/** One is far behind UTC, and the other skips the hour that some of the values are in. */
const ZONES = ['Pacific/Pago_Pago', 'Europe/Berlin'];

export function sqlValueTests(system) {
  const cases = system.values.map(([type, literal, json, { key = true } = {}]) => ({ type, literal, json, key }));

  test.each(cases)('$type $literal is read, written and matched exactly', async ({ type, literal, json, key }) => {
    onTestFinished(() => vi.unstubAllEnvs());
    const table = await system.table({ id: 'key', v: type, synced: 'flag' });
    await system.execute(`insert into ${table} (id, v) values (1, ${literal})`);
    for (const zone of ZONES) {
      vi.stubEnv('TZ', zone);
      const { call, mark, destination } = await connect(system);
      expect(await call('select', { sql: `select v from ${table}` })).toEqual([{ v: json }]);
      if (key) expect(await mark(table, { keyColumn: 'v', key: json, fields: { synced: true } })).toEqual([undefined]);

      await call('insert', { table, data: { id: 2, v: json } });
      const [original, copy] = await system.execute(`select ${system.spelling} as spelling from ${table} order by id`);
      expect(copy).toEqual(original);
      expect((await destination(table).get('2')).fields.v).toEqual(json);
      await system.remove(table, 2);
    }
  });

  test('keys that a double cannot tell apart are different keys', async () => {
    const table = await system.table({ id: 'bigint', name: 'text', synced: 'flag' });
    await system.execute(
      `insert into ${table} (id, name) values (7300000000000000001, 'a'), (7300000000000000002, 'b')`,
    );
    const { mark } = await connect(system);
    expect(await mark(table, { key: '7300000000000000002', fields: { synced: true } })).toEqual([undefined]);
    expect(await system.rows(table)).toMatchObject([{ synced: null }, { synced: true }]);
  });

  test('a number in a text column is written as it reads, and a boolean suits a number column', async () => {
    const table = await system.table({ id: 'key', note: 'text', done: 'integer' });
    const { call } = await connect(system);
    await call('insert', { table, data: { id: 1, note: 42, done: true } });
    await call('insert', { table, data: { id: '2', note: { a: [1] }, done: false } });
    expect(await system.rows(table)).toEqual([
      { id: 1, note: '42', done: 1 },
      { id: 2, note: '{"a":[1]}', done: 0 },
    ]);
  });

  test('what would be stored as something else is refused', async () => {
    const [bytesType] = system.values.find(([, , json]) => json === 'AP8Q');
    const table = await system.table({ id: 'key', note: 'text', data: bytesType, big: 'bigint' });
    const { call } = await connect(system);
    for (const data of [{ note: 'half \ud83d' }, { data: 'not base64!' }, { big: '123456789012345678901' }]) {
      await expect(call('insert', { table, data: { id: 1, ...data } })).rejects.toEqual(failure('refused'));
    }
    expect(await system.rows(table)).toEqual([]);
  });
}
