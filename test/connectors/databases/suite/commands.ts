import { expect, test } from 'vitest';
import { jsonLines, workspace } from '../../../support/command.ts';
import { startProxy } from '../proxy.ts';
import { numbered } from '../support.ts';

const COLUMNS = { id: 'key', name: 'text' };
const ROWS = numbered(3, (id) => ({ id, name: `Person ${id}` }));

export function commandTests(system) {
  /** A document's `_id` is not one of the suite's columns. */
  const options = ['-k', 'id', ...(system.target === 'collection' ? ['--ignore', '_id'] : [])];
  const changes = (url, ...what) => ['changes', url, ...what, '-c', 'people', ...options];
  const briefly = ({ stdout }) => jsonLines(stdout).map(({ op, key }) => `${op} ${key.id}`);

  test('changes follows a table, whatever the time zone', async () => {
    const table = await system.table(COLUMNS, ROWS);
    const { run } = workspace();
    const args = changes(system.url, '--table', table);
    expect(briefly(await run(args, { env: { TZ: 'Asia/Tokyo' } }))).toEqual(['add 1', 'add 2', 'add 3']);
    await system.set(table, 2, 'name', 'Grace');
    await system.remove(table, 3);
    const second = await run(args, { env: { TZ: 'America/Lima' } });
    expect(second.code).toBe(0);
    expect(jsonLines(second.stdout)).toMatchObject([
      { op: 'update', before: ROWS[1], after: { id: 2, name: 'Grace' }, changed: ['name'] },
      { op: 'delete', before: ROWS[2] },
    ]);
  });

  test('diff compares a file with a query', async () => {
    const table = await system.table(COLUMNS, ROWS);
    const { run } = workspace({ 'old.json': JSON.stringify([ROWS[0], ROWS[1]]) });
    const what =
      system.target === 'table'
        ? ['--query', `select * from ${table} where id > 1`]
        : ['--table', table, '--query', '{"id":{"$gt":1}}'];
    expect(briefly(await run(['diff', 'old.json', system.url, ...what, ...options]))).toEqual(['add 3', 'delete 1']);
  });

  test('a table that is not there is bad input, not an empty extract', async () => {
    const outcome = await workspace().run(changes(system.url, '--table', 'nowhere'));
    expect(outcome).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining('"nowhere"') });
  });

  test.runIf(system.proxied)('a connection that breaks midway releases nothing and commits nothing', async () => {
    const rows = numbered(3000, (id) => ({ id, name: id < 3000 ? 'x'.repeat(150) : 'the last one' }));
    const table = await system.table(COLUMNS, rows);
    const proxy = await startProxy(system.url);
    const { run } = workspace();
    proxy.cutBefore('the last one');
    expect(await run(changes(proxy.url, '--table', table))).toMatchObject({ code: 6, stdout: '' });
    expect(jsonLines((await run(changes(proxy.url, '--table', table))).stdout)).toHaveLength(rows.length);
  });

  test.runIf(system.proxied)('a password that is refused is not shown', async () => {
    const url = Object.assign(new URL(system.url), { username: 'nobody', password: 'hunter2' });
    const { run, read } = workspace();
    const { code, stderr } = await run([...changes(url.href, '--table', 'people'), '--summary', 'summary.json']);
    expect(code).toBe(6);
    expect(stderr + read('summary.json')).not.toContain('hunter2');
  });
}
