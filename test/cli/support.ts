import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { jsonLines, MAIN, neutralEnvironment, type Outcome } from '../support/command.ts';

export const MONDAY = 'id,name,plan\n1,Alder,basic\n2,Birch,basic\n3,Canal,pro\n';
export const TUESDAY = 'id,name,plan\n4,Dock,pro\n2,Birch,pro\n1,Alder,basic\n';
export const DAYS = { 'monday.csv': MONDAY, 'tuesday.csv': TUESDAY };
export const TUESDAYS_CHANGES = ['add 4', 'update 2', 'delete 3'];

/** A table of so many rows, wide enough that a few thousand overflow a pipe. */
export function rows(count: number, note = 'x'.repeat(100)) {
  return `id,note\n${Array.from({ length: count }, (_, id) => `k${id},${note}\n`).join('')}`;
}

/** Each printed change as its op and key. */
export function ops({ stdout }: Pick<Outcome, 'stdout'>) {
  return jsonLines(stdout).map(({ op, key }) => `${op} ${Object.values(key).join('/')}`);
}

export function lines(...values: unknown[]) {
  return values.map((value) => `${JSON.stringify(value)}\n`).join('');
}

/** Runs a shell line in which `deltamark` is the built command. `terminal` gives it one of 100 columns. */
export async function shell(cwd: string, line: string, { terminal = false, typed = '', env = {} } = {}) {
  const script = `deltamark() { "$NODE" "$MAIN" "$@"; }; ${terminal ? 'stty cols 100; ' : ''}${line}`;
  const inTerminal =
    process.platform === 'linux'
      ? ['script', '-qec', script, '/dev/null']
      : ['script', '-q', '/dev/null', 'sh', '-c', script];
  const [program, ...args] = terminal ? inTerminal : ['sh', '-c', script];
  const fixed = { NODE: process.execPath, MAIN, SHELL: '/bin/sh', TERM: 'xterm' };
  const child = spawn(program!, args, { cwd, env: { ...neutralEnvironment(), ...fixed, ...env } });
  child.stdin.on('error', () => {}).write(typed);
  if (!terminal) child.stdin.end();
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, stdout: terminal ? stdout.replaceAll('\r\n', '\n') : stdout, stderr };
}
