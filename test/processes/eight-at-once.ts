import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { jsonLines, workspace } from '../support/command.ts';

/** Eight processes filter and commit overlapping keys. A value may count as unchanged only if the destination has it. */
export async function eightAtOnce(store: string) {
  const { dir, read, run } = workspace();
  const script = new URL('filtering-process.mjs', import.meta.url);
  const children = Array.from({ length: 8 }, (_, name) =>
    fork(script, [store, 'destination.jsonl', String(name)], { cwd: dir, execArgv: [], silent: true }),
  );
  onTestFinished(() => {
    for (const child of children) child.kill('SIGKILL');
  });
  const endings = children.map(async (child) => [
    await text(child.stderr!),
    child.exitCode ?? (await once(child, 'exit'))[0],
  ]);
  await Promise.all(children.map((child, index) => Promise.race([once(child, 'message'), endings[index]])));
  for (const child of children) if (child.connected) child.send('go');
  expect(await Promise.all(endings)).toEqual(Array(8).fill(['', 0]));

  const destination = new Map(jsonLines(read('destination.jsonl')).map(({ key, value }) => [key, value]));
  const settled = new Map();
  for (const value of [0, 1, 2]) {
    const stdin = [...destination.keys()].map((key) => JSON.stringify({ key, value })).join('\n');
    const { code, stdout } = await run(['filter', '-c', 'shared', '--dry-run', '--store', store], { stdin });
    expect(code).toBe(0);
    const returned = new Set(jsonLines(stdout).map(({ key }) => key));
    for (const key of destination.keys()) {
      if (returned.has(key)) continue;
      expect([key, value]).toEqual([key, destination.get(key)]);
      settled.set(key, value);
    }
  }
  // Only a key for which runs disagreed may be returned once more.
  expect([...destination.keys()].filter((key) => !key.startsWith('contested') && !settled.has(key))).toEqual([]);
  expect([...settled.keys()].filter((key) => key.startsWith('contested')).length).toBeGreaterThan(0);
  expect((await run(['check', '--store', store])).code).toBe(0);
}
