// Builds dist/, unless it is newer than every source. With --clean, builds it from nothing.
import { existsSync, readdirSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { node } from './run-program.mjs';

const SOURCES = ['src', 'kernel', 'console', 'scripts', 'tsconfig.json', 'package-lock.json'];
const STAMP = '.cache/built';
const TSC = 'node_modules/typescript/bin/tsc';

function lastChange(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  return Math.max(stats.mtimeMs, ...readdirSync(path).map((name) => lastChange(join(path, name))));
}

if (process.argv.includes('--clean') || !existsSync('dist/cli/main.js')) {
  // With its notes from an earlier build, tsc would not write the files again.
  for (const path of ['dist', '.cache/tsc.json', STAMP]) rmSync(path, { recursive: true, force: true });
}

if (SOURCES.some((path) => lastChange(path) > lastChange(STAMP))) {
  console.error('Building...');
  node(['scripts/build-kernels.mjs']);
  const started = new Date();
  node([TSC]);
  await (await import('./bundle-command.mjs')).bundleCommand();
  if (existsSync('console')) node(['node_modules/vite/bin/vite.js', 'build', 'console', '--logLevel', 'warn']);
  writeFileSync(STAMP, '');
  utimesSync(STAMP, started, started);
}
