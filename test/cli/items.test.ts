import { expect, test } from 'vitest';
import { jsonLines, workspace } from '../support/command.ts';
import { lines } from './support.ts';

test("a run's id carries it from filter to commit, and clear forgets a key", async () => {
  const { run } = workspace();
  const exact = '{"key": 7300000000000000001, "value": {"price": 4.50}, "extra": true}\n';
  const stdin = exact + lines({ key: 1, value: null }, { key: '1', value: 'b' }, { key: 1, value: null });
  const first = await run('filter -c a --run r1', { stdin });
  expect(first.stdout).toBe(exact + lines({ key: 1, value: null }, { key: '1', value: 'b' }));
  expect(first.stderr).toContain('3 of 4 items changed. Not committed. After delivery: deltamark commit r1');

  expect((await run('commit r1 -c a --keys -', { stdin: lines({ key: '1' }, { key: 'never' }) })).code).toBe(2);
  expect((await run('commit r1 -c a --keys -', { stdin: exact + lines({ key: 1 }) })).code).toBe(0);
  expect((await run('filter -c a --run r2', { stdin })).stdout).toBe(lines({ key: '1', value: 'b' }));
  expect((await run('commit r2')).stderr).toContain('Committed as run r2');
  expect(jsonLines((await run('show r2 --changes')).stdout)).toMatchObject([{ op: 'add', key: '1', after: 'b' }]);

  expect((await run('clear -c a --keys -', { stdin: lines({ key: 1 }, { key: 'never' }) })).code).toBe(0);
  expect((await run('filter -c a --dry-run', { stdin })).stdout).toBe(lines({ key: 1, value: null }));
  expect((await run('explain -c a 7300000000000000001')).stdout).toContain('7300000000000000001 is in the baseline');
});

test.each([
  ['{"value":2}', /line 2: there is no "key"/],
  ['{"key":2}', /line 2: there is no "value"/],
  ['{"key":', /line 2: .*not valid JSON/],
  ['{"key":1,"value":2}', /key/],
])('filter refuses a second line %s', async (line, message) => {
  const result = await workspace().run('filter -c a --run r', { stdin: `{"key":1,"value":1}\n${line}\n` });
  expect(result).toMatchObject({ code: 3, stdout: '', stderr: expect.stringMatching(message) });
});
