// A measurement is `{ wall, cpu, memory? }`, in seconds and bytes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { PROBE } from './paths.mjs';

/** Measures a whole Node process, which must succeed. `stdout` is the path of a file for its output. */
export async function timeProcess(nodeArgs, { cwd, stdout, env } = {}) {
  const output = stdout === undefined ? 'ignore' : openSync(stdout, 'w');
  const start = performance.now();
  const stdio = ['ignore', output, 'pipe', 'pipe'];
  const child = spawn(process.execPath, ['--require', PROBE, ...nodeArgs], { cwd, env, stdio });
  const [[code], stderr, usage] = await Promise.all([once(child, 'close'), text(child.stderr), text(child.stdio[3])]);
  const wall = (performance.now() - start) / 1000;
  if (stdout !== undefined) closeSync(output);
  if (code !== 0) throw new Error(`node ${nodeArgs.join(' ').slice(0, 300)} ended with ${code}:\n${stderr}`);
  return { wall, ...JSON.parse(usage) };
}

/** Measures a call within this process. */
export async function timeCall(call) {
  const cpuBefore = process.cpuUsage();
  const start = performance.now();
  await call();
  const { user, system } = process.cpuUsage(cpuBefore);
  return { wall: (performance.now() - start) / 1000, cpu: (user + system) / 1e6 };
}

/**
 * Runs `ours` and `peer` in turns, swapping who goes first, and gives a row with the median ratio of their wall
 * times. `target` is the highest ratio that meets the goal, and `megabytes` the most memory.
 */
export async function compare({ ours, peer, pairs, ...row }) {
  const sides = { ours, peer };
  const taken = { ours: [], peer: [] };
  for (let pair = 0; pair < pairs; pair++) {
    for (const side of pair % 2 === 0 ? ['peer', 'ours'] : ['ours', 'peer']) taken[side].push(await sides[side]());
  }
  const ratios = taken.ours.map(({ wall }, pair) => wall / taken.peer[pair].wall);
  return {
    ...row,
    ratio: median(ratios),
    range: [Math.min(...ratios), Math.max(...ratios)],
    ours: typical(taken.ours),
    peer: typical(taken.peer),
  };
}

/** The median times, and the highest peak of memory. */
export function typical(measurements) {
  const all = (name) => measurements.map((measurement) => measurement[name] ?? 0);
  return { wall: median(all('wall')), cpu: median(all('cpu')), memory: Math.max(...all('memory')) };
}

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
