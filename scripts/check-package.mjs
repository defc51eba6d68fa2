// Installs the package into an empty folder and runs the main job there, as a command and as an import.
// Usage: npm run test:package -- [tarball] [git]. The git URL installs the last commit.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { node, npm, run } from './run-program.mjs';

const scratch = mkdtempSync(join(tmpdir(), 'deltamark-package-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

const SOURCES = {
  tarball() {
    npm(['pack', '--pack-destination', scratch, '--loglevel', 'warn']);
    return join(
      scratch,
      readdirSync(scratch).find((name) => name.endsWith('.tgz')),
    );
  },
  git() {
    const commit = run('git', ['rev-parse', 'HEAD'], { stdio: 'pipe' }).trim();
    return `git+${pathToFileURL('.')}#${commit}`;
  },
};

const TYPED_USE = `import { type Change, diff } from 'deltamark';
const changes: AsyncIterable<Change<{ id: number }>> = await diff([{ id: 1 }], [{ id: 2 }], { key: 'id' });
console.log(changes);
`;

function check(name) {
  const cwd = join(scratch, name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'package.json'), '{ "private": true, "type": "module" }');
  npm(['install', SOURCES[name](), '--prefix=.', '--no-audit', '--no-fund'], { cwd });
  cpSync(join(cwd, 'node_modules/deltamark/examples/accounts'), cwd, { recursive: true });

  const { DELTAMARK_STORE, DELTAMARK_ENV, ...env } = process.env;
  const captured = { cwd, env, stdio: ['ignore', 'pipe', 2] };
  const operationsIn = (file) =>
    run(
      join(cwd, 'node_modules/.bin/deltamark'),
      ['changes', file, '-c', 'accounts', '-k', 'AccountID'],
      captured,
    ).match(/(?<=^\{"op":")\w+/gm);
  assert.deepEqual(operationsIn('monday.csv'), Array(5).fill('add'));
  assert.deepEqual(operationsIn('tuesday.csv'), ['update', 'update', 'add', 'delete']);

  assert.match(node(['deliver.mjs', 'monday.csv'], captured), /^committed 5 of 5$/m);
  assert.match(node(['deliver.mjs', 'tuesday.csv'], captured), /^committed 4 of 4$/m);

  writeFileSync(join(cwd, 'typed.ts'), TYPED_USE);
  const strictly = ['--noEmit', '--strict', '--module', 'nodenext', '--types', 'node'];
  node(
    [
      resolve('node_modules/typescript/bin/tsc'),
      'typed.ts',
      ...strictly,
      '--typeRoots',
      resolve('node_modules/@types'),
    ],
    { cwd },
  );
  console.log(`${name}: the command, the import and the types work`);
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SOURCES);
for (const name of chosen) {
  assert.ok(Object.hasOwn(SOURCES, name), `Choose from: ${Object.keys(SOURCES).join(', ')}.`);
  check(name);
}
