import { spawnSync } from 'node:child_process';

/** Runs a program, and exits if it fails. Its output goes to standard error, which keeps `npm pack --json` clean. */
export function run(program, args, options = {}) {
  const { status, error, stdout } = spawnSync(program, args, { stdio: ['ignore', 2, 2], encoding: 'utf8', ...options });
  if (status === 0) return stdout;
  console.error(`Failed: ${program} ${args.join(' ')}${error ? `\n${error.message}` : ''}`);
  process.exit(status ?? 1);
}

export function node(args, options) {
  return run(process.execPath, args, options);
}

/** Prefers the npm that started this script, because on Windows `npm` is no program. */
export function npm(args, options) {
  const { npm_execpath: script } = process.env;
  return script?.endsWith('npm-cli.js') ? node([script, ...args], options) : run('npm', args, options);
}
