// Usage: npm run bench -- [CASE...] [--records N] [--pairs N] [--list]
// Each file in cases/ exports `cases`: by name, functions from `{ dir, records, pairs }` to rows of the report.
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CACHE } from './paths.mjs';
import { describeRow, renderReport } from './report.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    records: { type: 'string', default: '1000000' },
    pairs: { type: 'string', default: '5' },
    list: { type: 'boolean' },
  },
});

function refuse(message) {
  console.error(message);
  process.exit(2);
}

function numberOption(name, least) {
  const number = Number(values[name]);
  if (!Number.isInteger(number) || number < least) refuse(`--${name} takes a whole number, ${least} or more.`);
  return number;
}

/** Every case, with the name of its file as its group. */
async function findCases() {
  const found = [];
  const files = readdirSync(new URL('cases', import.meta.url)).filter((file) => file.endsWith('.mjs'));
  for (const file of files.sort()) {
    const { cases } = await import(`./cases/${file}`);
    for (const [name, run] of Object.entries(cases)) found.push({ group: file.slice(0, -'.mjs'.length), name, run });
  }
  return found;
}

async function runCase({ name, run }, size) {
  const dir = mkdtempSync(join(CACHE, 'scratch-'));
  try {
    console.error(`${name} ...`);
    const rows = [await run({ dir, ...size })].flat();
    for (const row of rows) console.error(`  ${describeRow(row)}`);
    return rows;
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
    return [{ label: name, figure: 'failed to run' }];
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

const size = { records: numberOption('records', 10_000), pairs: numberOption('pairs', 1) };
const all = await findCases();
const isNamed = (word) => (candidate) => word === candidate.name || word === candidate.group;
const unknown = positionals.find((word) => !all.some(isNamed(word)));
if (unknown) refuse(`There is no case or group "${unknown}". --list names them.`);
const chosen = all.filter((candidate) => positionals.length === 0 || positionals.some((w) => isNamed(w)(candidate)));

if (values.list) {
  for (const { group, name } of chosen) console.log(`${group.padEnd(12)} ${name}`);
} else {
  mkdirSync(CACHE, { recursive: true });
  const rows = [];
  for (const benchCase of chosen) rows.push(...(await runCase(benchCase, size)));
  console.log(renderReport(rows, size));
}
