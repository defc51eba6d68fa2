// Two days of an invented extract, in a temporary folder.
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { node } from './run-program.mjs';

const STEPS = [
  ['Monday. The ledger is empty, so every record is an add.', 'changes monday.csv -c accounts -k AccountID'],
  ['Tuesday. One account is new, two have changed and one has gone.', 'changes tuesday.csv -c accounts'],
  ['The same file again. Its changes were committed, so there is nothing to do.', 'changes tuesday.csv -c accounts'],
  ['The ledger knows what happened to each key.', 'explain -c accounts 1002'],
];

const folder = mkdtempSync(join(tmpdir(), 'deltamark-demo-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
cpSync('examples/accounts', folder, { recursive: true });

// The demo must not touch a ledger that the environment names.
const { DELTAMARK_STORE, DELTAMARK_ENV, ...env } = process.env;

for (const [story, line] of STEPS) {
  console.log(`\n# ${story}\n$ deltamark ${line}`);
  node([resolve('dist/bin/deltamark.js'), ...line.split(' ')], { cwd: folder, env, stdio: 'inherit' });
}
