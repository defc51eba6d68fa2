// Installs the dependencies if any is missing. With --for-build, what the build needs is enough.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { npm } from './run-program.mjs';

const BUILD_TOOLS = ['typescript', 'assemblyscript', 'rolldown', 'vite'];

const forBuild = process.argv.includes('--for-build');
const { dependencies, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const needed = forBuild ? BUILD_TOOLS : Object.keys({ ...dependencies, ...devDependencies });

// A global install from git passes its settings on to this script, where they would send the packages elsewhere.
const here = ['--global=false', '--location=project', '--prefix=.'];

if (needed.some((name) => !existsSync(`node_modules/${name}/package.json`))) {
  console.error('Installing dependencies...');
  const command = existsSync('node_modules') ? 'install' : 'ci';
  npm([command, ...here, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund']);
}

// The addon is missing after an install without scripts, and does not load after a change of Node's version.
if (!forBuild && spawnSync(process.execPath, ['-e', "require('better-sqlite3')(':memory:')"]).status !== 0) {
  console.error('Setting up SQLite. Where no binary can be downloaded, compiling it takes about two minutes...');
  npm(['rebuild', 'better-sqlite3', ...here]);
}
