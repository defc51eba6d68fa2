import { stripVTControlCharacters } from 'node:util';
import { expect, test } from 'vitest';
import { workspace } from '../support/command.ts';
import { DAYS, MONDAY, rows, shell } from './support.ts';

const ESCAPE = '\x1b';

test('a terminal gets a coloured table in which data cannot move the cursor', async () => {
  const { dir } = workspace({ ...DAYS, 'odd.csv': MONDAY.replace('Birch', `Bi${ESCAPE}[2Jrch`) });
  const { stdout } = await shell(dir, 'deltamark diff monday.csv odd.csv -k id', { terminal: true });
  expect(stdout).toContain(`${ESCAPE}[31mBirch`);
  expect(stdout).not.toContain(`${ESCAPE}[2J`);
  expect(stripVTControlCharacters(stdout)).toMatch(/~ update +2 +name +Birch +Bi\\u001b\[2Jrch\n/);
});

test('a table that is cut short names the command that shows the rest, and NO_COLOR is respected', async () => {
  const { dir } = workspace({ 'big.csv': rows(60) });
  const options = { terminal: true, env: { NO_COLOR: '1' } };
  const { stdout } = await shell(dir, 'deltamark changes big.csv -c a -k id', options);
  expect(stdout).not.toMatch(new RegExp(`${ESCAPE}\\[\\d+m`));
  expect(stdout.match(/\+ add .*/g)!.map((row) => row.length <= 100)).toEqual(Array(50).fill(true));
  expect(stdout).toContain('Committed as run');
  const command = /Not shown: 10 more adds\. To see everything: (.*)/.exec(stdout)![1]!;
  expect((await shell(dir, command, options)).stdout.match(/\+ add .*x{100}/g)).toHaveLength(60);
});

test('a slow input gets a progress line, which is gone before the summary', async () => {
  const { dir } = workspace({ 'big.csv': rows(40_000) });
  const feed = '{ head -n 20000 big.csv; sleep 1; tail -n +20001 big.csv; }';
  const { stdout } = await shell(dir, `${feed} | deltamark changes - -c a -k id --adopt`, { terminal: true });
  expect(stdout).toMatch(/\rread [\d,]+ records/);
  expect(stdout).toContain(`\r${ESCAPE}[Ka: 40,000 added`);
});

test('reset asks on a terminal', async () => {
  const { dir, run } = workspace(DAYS);
  await run('changes monday.csv -c a -k id');
  const answer = (typed: string) => shell(dir, 'deltamark reset -c a', { terminal: true, typed });
  expect(await answer('\n')).toMatchObject({ code: 2, stdout: expect.stringContaining('with 3 records') });
  expect(await answer('y\n')).toMatchObject({ code: 0, stdout: expect.stringContaining('Removed "a"') });
});
