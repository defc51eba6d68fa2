import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { workspace } from '../support/command.ts';
import { DAYS, ops, rows, TUESDAYS_CHANGES } from './support.ts';

test('runs, show, collections and explain tell what happened', async () => {
  const { run } = workspace(DAYS);
  await run('changes monday.csv -c accounts -k id --ignore name');
  await run('changes tuesday.csv -c accounts');
  const [newest, oldest] = JSON.parse((await run('runs --json')).stdout);
  expect([newest.collections[0].updated, oldest.collections[0].added]).toEqual([1, 3]);

  const [runs, show, collections, explain, elsewhere] = await Promise.all([
    run('runs -n 1'),
    run(`show ${newest.run}`),
    run('collections'),
    run('explain -c accounts id=2'),
    run('collections', { env: { DELTAMARK_ENV: 'staging' } }),
  ]);
  expect(runs.stdout).toMatch(new RegExp(`^run .*\n${newest.run} .* accounts +committed +1 +1 +1\n$`));
  expect(show.stdout).toMatch(/committed +3 of 3 changes\nfields +plan \(1\)/);
  expect(collections.stdout).toMatch(/accounts +records +3 +0 +id +--ignore name .* committed/);
  expect(explain.stdout).toContain(`update, committed  run ${newest.run}\n  plan: "basic" -> "pro"`);
  expect(elsewhere).toMatchObject({ stdout: '', stderr: expect.stringContaining('Try --env with "default"') });
});

test('resend takes the parts of a composite key by name or in order, and reset wants consent', async () => {
  const { run } = workspace({ 'stock.csv': 'sku,site,qty\nP9,east,1\nP9,west,2\nQ1,east,3\n' });
  await run('changes stock.csv -c stock -k sku -k site');
  expect((await run('resend -c stock P9')).code).toBe(2);
  expect((await run('resend -c stock site=west sku=P9 Q1 east')).stderr).toContain('releases 2 keys again');
  expect(await run('reset -c stock')).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  expect(ops(await run('changes stock.csv -c stock'))).toEqual(['update P9/west', 'update Q1/east']);
  expect((await run('reset -c stock --yes')).code).toBe(0);
  expect(ops(await run('changes stock.csv -c stock -k qty'))).toEqual(['add 1', 'add 2', 'add 3']);
});

test('an export restores the baseline in another store, unless it is cut off', async () => {
  const { run } = workspace(DAYS);
  await run('changes monday.csv -c a -k id');
  expect((await run('export -o .deltamark/ledger.db')).code).toBe(2);
  const [{ stdout }] = await Promise.all([run('export'), run('export -o backup.jsonl.gz')]);
  const cut = stdout.split('\n').slice(0, -3).join('\n');
  expect((await run('import --store copy.db', { stdin: cut })).code).toBe(3);
  expect((await run('import backup.jsonl.gz --store copy.db')).stderr).toContain('Imported 1 collection with 3 keys');
  expect(ops(await run('changes tuesday.csv -c a --store copy.db'))).toEqual(TUESDAYS_CHANGES);
});

test('compact drops history past its retention, and check finds a flipped byte', async () => {
  const { run, path } = workspace({ 'old.csv': rows(2000), 'new.csv': rows(2000, 'marker') });
  await run('changes old.csv -c a -k id --adopt');
  await run('changes new.csv -c a -o /dev/null');
  expect((await run('retention 0 -c a')).stdout).toContain('kept for 0 days');
  expect(JSON.parse((await run('compact --json')).stdout).bytesFreed).toBeGreaterThan(100_000);
  expect(await run('check')).toMatchObject({ code: 0, stdout: 'No damage in 1 collection with 2,000 keys.\n' });

  const ledger = readFileSync(path('.deltamark/ledger.db'), 'latin1');
  writeFileSync(path('.deltamark/ledger.db'), ledger.replaceAll('k77,marker', 'k77,market'), 'latin1');
  expect(await run('check')).toMatchObject({ code: 6, stdout: expect.stringContaining('"a"') });
});

test('a mistyped collection and an output that cannot be written as named are told as such', async () => {
  const { run, exists } = workspace(DAYS);
  await run('changes monday.csv -c accounts -k id');
  expect((await run('changes tuesday.csv -c acounts')).stderr).toContain('The collection "acounts" is new');
  expect((await run('clear -c acounts 1')).stderr).toContain('there is no collection "acounts"');
  expect(await run('changes tuesday.csv -c accounts -o changes.xlsx')).toMatchObject({ code: 2 });
  expect(exists('changes.xlsx')).toBe(false);
  expect(ops(await run('changes tuesday.csv -c accounts'))).toEqual(TUESDAYS_CHANGES);
});
