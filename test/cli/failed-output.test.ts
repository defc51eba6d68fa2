// The baseline moves only after the output is safely written.
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { jsonLines, workspace } from '../support/command.ts';
import { rows, shell } from './support.ts';

const COUNT = 5000;
const CHANGES = 'changes big.csv -c a -k id --summary summary.json';

function setUp() {
  const space = workspace({ 'big.csv': rows(COUNT), 'small.csv': rows(2) });
  async function expectNothingCommitted() {
    expect(JSON.parse(space.read('summary.json'))).toMatchObject({
      status: expect.stringMatching(/^(failed|undelivered)$/),
      committed: 0,
    });
    const again = jsonLines((await space.run(CHANGES)).stdout);
    expect(again).toHaveLength(COUNT);
    return again;
  }
  return { ...space, expectNothingCommitted };
}

test('a closed pipe commits nothing, and the changes keep their ids', async () => {
  const { dir, expectNothingCommitted } = setUp();
  const { stdout, stderr } = await shell(dir, `{ deltamark ${CHANGES}; echo "exit $?" >&2; } | head -n 1`);
  expect(stderr).toMatch(/Not committed[\s\S]*its reader has closed it[\s\S]*exit 5/);
  expect((await expectNothingCommitted())[0]).toMatchObject({ id: JSON.parse(stdout).id, inDoubt: true });
});

test.runIf(existsSync('/dev/full'))('a full disk commits nothing', async () => {
  const { dir, expectNothingCommitted } = setUp();
  const result = await shell(dir, `deltamark ${CHANGES} > /dev/full`);
  expect(result).toMatchObject({ code: 5, stderr: expect.stringContaining('no space left') });
  await expectNothingCommitted();
});

test('a file that cannot be written whole leaves the old one in place', async () => {
  const { dir, read, write } = setUp();
  write('out.jsonl', 'yesterday');
  const result = await shell(dir, 'ulimit -f 100; deltamark diff small.csv big.csv -k id -o out.jsonl');
  expect(result).toMatchObject({ code: 5, stderr: expect.stringContaining('"out.jsonl": there is no space left') });
  expect(read('out.jsonl')).toBe('yesterday');
  expect(readdirSync(dir).sort()).toEqual(['big.csv', 'out.jsonl', 'small.csv']);
});

test('--exec commits only if its command reads everything and exits with 0', async () => {
  const { run, read } = setUp();
  const exec = (command: string) => run([...CHANGES.split(' '), '--exec', command]);
  expect(await exec('cat > /dev/null; exit 3')).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('exit code 3'),
  });
  expect((await run(`commit ${JSON.parse(read('summary.json')).run}`)).code).not.toBe(0);
  expect(await exec('true')).toMatchObject({ code: 5, stderr: expect.stringContaining('before it had read all') });
  expect(await exec('cat /dev/stdin > got.jsonl')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Committed'),
  });
  expect(jsonLines(read('got.jsonl'))).toHaveLength(COUNT);
});

test('a run holds its collection until Ctrl-C, which commits nothing although the reader has stalled', async () => {
  const { start, run, expectNothingCommitted } = setUp();
  const { child, finished } = start(CHANGES.split(' '));
  await once(child.stdout!, 'data');
  child.stdout!.pause();
  expect(await run('changes big.csv -c a -k id')).toMatchObject({ code: 6, stdout: '' });

  child.kill('SIGINT');
  await once(child, 'exit');
  child.stdout!.resume();
  expect(await finished).toMatchObject({ code: 5, stderr: expect.stringContaining('Interrupted by Ctrl-C') });
  await expectNothingCommitted();
});

test('Ctrl-C ends a run that waits for its input', async () => {
  const { start } = setUp();
  const { child, finished } = start(['changes', '-', '-c', 'a', '-k', 'id']);
  child.stdin!.write(rows(3));
  await once(child.stderr!, 'data');
  child.kill('SIGINT');
  expect(await finished).toMatchObject({ code: 5, stdout: '' });
});

test('items that a closed pipe swallowed cannot be committed', async () => {
  const { dir, run, write } = setUp();
  const items = Array.from({ length: COUNT }, (_, key) => JSON.stringify({ key, value: 'x'.repeat(100) }));
  write('items.jsonl', items.join('\n'));
  await shell(dir, 'deltamark filter items.jsonl -c a --run r | head -n 1');
  expect((await run('commit r')).code).not.toBe(0);
  expect(jsonLines((await run('filter items.jsonl -c a')).stdout)).toHaveLength(COUNT);
});
