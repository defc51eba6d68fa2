// Feeds public conformance files, and real extracts with bad keys, to the built command. Usage: conformance.mjs DATA
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';

const data = resolve(process.argv[2]);
const scratch = mkdtempSync(join(tmpdir(), 'deltamark-conformance-'));
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const keyFlags = (fields) => fields.flatMap((field) => ['-k', field]);
const tally = { passed: 0, failed: 0 };

function check(name, body) {
  try {
    body();
    tally.passed++;
  } catch (error) {
    console.log(`FAIL ${name}: ${error.message}`);
    tally.failed++;
  }
}

function changes(...args) {
  const command = [resolve('dist/bin/deltamark.js'), 'changes', '-c', 'check', '--store', 'ledger.db', ...args];
  return spawnSync(process.execPath, command, { cwd: scratch, encoding: 'utf8' });
}

function addedRecords(...args) {
  const { status, stdout, stderr } = changes('--dry-run', ...args);
  assert.equal(status, 0, stderr);
  return stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line).after);
}

function checkCsvSpectrum() {
  const folder = join(data, 'conformance/csv-spectrum');
  for (const file of readdirSync(join(folder, 'csvs'))) {
    const expected = readJson(folder, 'json', `${basename(file, '.csv')}.json`);
    const key = keyFlags(Object.keys(expected[0]));
    check(file, () => assert.deepEqual(addedRecords(join(folder, 'csvs', file), ...key), expected));
  }
}

/** Each file becomes the value of a field, and must come out as `JSON.parse` reads it. */
function checkJsonTestSuite() {
  const folder = join(data, 'conformance/JSONTestSuite');
  const files = readdirSync(folder).filter((file) => file.startsWith('y_'));
  const records = files.map((file) => `{"file":"${file}","value":${readFileSync(join(folder, file), 'utf8')}}`);
  writeFileSync(join(scratch, 'suite.json'), `[${records.join(',\n')}]`);
  const read = new Map(addedRecords('suite.json', '-k', 'file').map(({ file, value }) => [file, value]));
  for (const file of files) {
    check(file, () => assert.equal(JSON.stringify(read.get(file)), JSON.stringify(readJson(folder, file))));
  }
}

function checkRejects() {
  for (const { file, sameKeyOptionsAndLicenceAs, firstProblem } of readJson(data, 'rejects/index.json')) {
    const { key, records, options } = readJson(data, sameKeyOptionsAndLicenceAs, 'case.json');
    const flags = [...keyFlags(key), ...(records ? ['--records', records] : [])];
    if (options?.layout) {
      const fields = options.layout.map(([name, start, length]) => ({ name, start, length }));
      writeFileSync(join(scratch, 'profile.json'), JSON.stringify({ format: 'fixed', fields }));
      flags.push('--profile', 'profile.json');
    }
    check(file, () => {
      const { status, stdout, stderr } = changes(join(data, 'rejects', file), ...flags);
      assert.deepEqual({ status, stdout }, { status: 3, stdout: '' });
      const error = /^error: .*/m.exec(stderr)?.[0] ?? '';
      const keyParts = [...firstProblem.matchAll(/'([^']+)'/g)].map(([, part]) => part);
      for (const named of [file, ...keyParts]) assert.ok(error.includes(named), `${named} is not in: ${error}`);
      assert.match(error, firstProblem.includes('two values') ? /lines? \d+.*\b\d+/i : /line \d+/i);
    });
  }
}

try {
  checkCsvSpectrum();
  checkJsonTestSuite();
  checkRejects();
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
process.exitCode = tally.failed === 0 ? 0 : 1;
