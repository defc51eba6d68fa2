import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const MAIN = fileURLToPath(new URL('../../dist/bin/deltamark.js', import.meta.url));

export interface RunOptions {
  stdin?: string | Buffer;
  env?: Record<string, string>;
  stdio?: StdioOptions;
}

export interface Outcome {
  code: number | null;
  signal: string | null;
  stdout: string;
  stderr: string;
}

/** A temporary folder to run the built command in. Call it inside a test: all is cleaned up when the test ends. */
export function workspace(files: Record<string, string | Buffer> = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'deltamark-')));
  const children: ChildProcess[] = [];
  onTestFinished(() => {
    for (const child of children) child.kill('SIGKILL');
    rmSync(dir, { recursive: true, force: true });
  });

  const path = (name: string) => join(dir, name);
  const read = (name: string) => readFileSync(path(name), 'utf8');
  const write = (name: string, content: string | Buffer) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  /** Starts the command and leaves its standard input open. */
  const start = (args: readonly string[], options: RunOptions = {}) => {
    const env = { ...neutralEnvironment(), ...options.env };
    const child = spawn(process.execPath, [MAIN, ...args], { cwd: dir, env, stdio: options.stdio ?? 'pipe' });
    children.push(child);
    child.stdin?.on('error', () => {});
    return { child, finished: outcomeOf(child) };
  };
  /** Runs the command to its end. A string is split at spaces. */
  const run = (args: string | readonly string[], options: RunOptions = {}) => {
    const { child, finished } = start(typeof args === 'string' ? args.split(' ') : args, options);
    child.stdin?.end(options.stdin);
    return finished;
  };

  for (const [name, content] of Object.entries(files)) write(name, content);
  return { dir, path, read, write, exists: (name: string) => existsSync(path(name)), start, run };
}

export function jsonLines(text: string) {
  return text
    .split('\n')
    .filter((line) => line !== '')
    .map((line) => JSON.parse(line));
}

export function neutralEnvironment() {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^DELTAMARK_|_COLOR$/.test(name)));
}

function outcomeOf(child: ChildProcess): Promise<Outcome> {
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
}
