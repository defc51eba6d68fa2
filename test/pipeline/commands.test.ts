import { expect, test } from 'vitest';
import { jsonLines, workspace } from '../support/command.ts';
import { project } from './support.ts';

const PUSH = `steps:
  - { name: pending, type: call_method, config: { connector: source, method: select, args: { sql: SELECT id FROM t WHERE sent IS NULL } } }
  - name: create
    type: transform
    config: '$callMethod({ "connector": "api", "method": "create", "resource": "things", "data": { "row": input.id } })'
  - { name: mark, type: mark_processed, config: '{ "connector": "source", "table": "t", "key": $source.id, "fields": { "sent": input.id } }' }`;
const RUN = ['run', 'push.yaml', '--connectors', 'connectors.yaml'];

async function pushing(options) {
  const made = await project({ 'push.yaml': PUSH });
  const db = made.database(
    'CREATE TABLE t (id INTEGER PRIMARY KEY, sent); INSERT INTO t (id) VALUES (1), (2), (3), (4), (5)',
  );
  const server = await made.api(options);
  made.write('connectors.yaml', JSON.stringify(made.connectors));
  return { ...made, server, marked: () => db.rows('SELECT id FROM t WHERE sent IS NOT NULL').flat() };
}

test('run names a failed item, writes the summary and exits 5', async () => {
  const { command, read, marked } = await pushing({ validate: ({ row }) => row === 2 && 'Not row two.' });
  const { code, stdout, stderr } = await command([...RUN, '--summary', 'summary.json']);
  expect([code, stdout, marked()]).toEqual([5, '', [1, 3, 4, 5]]);
  expect(stderr).toMatch(/failed: create, key 2: .*Not row two/);
  expect(stderr).toMatch(/^create +5 +4 +0 +1$/m);
  expect(JSON.parse(read('summary.json'))).toMatchObject({ status: 'undelivered', items: { done: 4, failed: 1 } });
});

test('--dry-run prints the writes, and makes no ledger', async () => {
  const { command, server, marked, exists } = await pushing();
  const { code, stdout } = await command([...RUN, '--dry-run']);
  expect([code, server.calls, marked(), exists('.deltamark')]).toEqual([0, [], [], false]);
  expect(jsonLines(stdout)).toContainEqual({
    step: 'create',
    connector: 'api',
    method: 'create',
    args: { resource: 'things', data: { row: 5 } },
  });
});

test('Ctrl-C lets the call under way be marked, so the next run makes no duplicate', async () => {
  const { start, command, server, marked } = await pushing({ latencyMs: 50 });
  const { child, finished } = start(RUN);
  server.intercept = () => void (server.calls.length === 2 && child.kill('SIGINT'));
  expect(await finished).toMatchObject({ code: 5, stderr: expect.stringContaining('Interrupted by Ctrl-C') });
  expect(marked()).toHaveLength(server.calls.length);
  expect(marked().length).toBeLessThan(5);
  expect((await command(RUN)).code).toBe(0);
  expect(server.records('things').size).toBe(5);
});

test('a held run exits 4, and names the command that goes on', async () => {
  const pipeline = `steps:
    - { type: transform, config: input }
    - { type: find_changes, config: { collection: c, key: id }, delete: [{ type: write, config: { path: "-" } }] }`;
  const { run } = workspace({ 'p.yaml': pipeline });
  await run('run p.yaml --store s.db --input [{"id":1}]');
  const held = await run('run p.yaml --store s.db --input []');
  expect(held.code).toBe(4);
  expect(await run(['apply', /--apply (\w+)/.exec(held.stderr)[1], '--store', 's.db'])).toMatchObject({
    code: 2,
    stdout: '',
  });
  const advice = /with: deltamark (.*)/.exec(held.stderr)[1].replaceAll("'", '');
  expect(await run(advice)).toMatchObject({ code: 0, stdout: '{"id":1}\n' });
});

test('an invalid pipeline exits 2 before anything is opened', async () => {
  const { run, exists } = workspace({ 'bad.yaml': 'steps:\n  - type: lgo\n', 'good.yaml': 'steps: [{ type: log }]' });
  const problem = 'bad.yaml:2:11: Unknown step type "lgo". Did you mean "log"?';
  const [validated, ran] = await Promise.all([run('validate bad.yaml good.yaml'), run('run bad.yaml')]);
  expect(validated).toMatchObject({ code: 2, stdout: `${problem}\ngood.yaml is valid.\n` });
  expect(ran).toMatchObject({ code: 2, stderr: expect.stringContaining(problem) });
  expect(exists('.deltamark')).toBe(false);
});
