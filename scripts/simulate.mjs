// Usage: node scripts/simulate.mjs [COUNT [FIRST]]
// Plays COUNT seeds of the simulation, and prints the calls of the shortest history that breaks a promise.
import { fileURLToPath } from 'node:url';
import { node } from './run-program.mjs';

const [count = '10000', first = '1'] = process.argv.slice(2);
if (![count, first].every((word) => /^[1-9]\d*$/.test(word))) {
  console.error('Usage: npm run simulate -- [COUNT [FIRST]]');
  process.exit(2);
}

const test = ['run', '--project', 'unit', 'test/engine/simulation.test.ts', '-t', 'any seeded history'];
node(['node_modules/vitest/vitest.mjs', ...test], {
  cwd: fileURLToPath(new URL('..', import.meta.url)),
  env: { ...process.env, DELTAMARK_SEEDS: `${first} ${count}` },
});
