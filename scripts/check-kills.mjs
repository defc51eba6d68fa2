// Kills the built command at random moments on each store, then stops PostgreSQL under it.
// Usage: npm run test:kills -- [--kills 200] [--stops 20] [--records 20000] [--seed 1]
import assert from 'node:assert/strict';
import { parseArgs } from 'node:util';
import { killCommands, stopServer } from '../test/services/processes/kills.mjs';
import { startPostgres } from '../test/services/servers/postgres.mjs';

const DEFAULTS = { kills: 200, stops: 20, records: 20_000, seed: 1 };

const options = Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, { type: 'string' }]));
const size = { ...DEFAULTS };
for (const [name, text] of Object.entries(parseArgs({ options }).values)) {
  assert.match(text, /^\d+$/, `--${name} takes a whole number.`);
  size[name] = Number(text);
}

function report(what, { beforeRelease, afterRelease, inCompaction }) {
  const compactions = inCompaction === undefined ? '' : `, ${inCompaction} of "compact"`;
  const moments = `${beforeRelease} before the first change was printed, ${afterRelease} after it${compactions}`;
  console.log(`${what} (${moments}): no change lost, check clean`);
}

report(`SQLite, ${size.kills} kills`, await killCommands({ store: 'ledger.db', ...size }));
const server = await startPostgres();
try {
  report(`PostgreSQL, ${size.kills} kills`, await killCommands({ store: await server.createDatabase(), ...size }));
  report(`PostgreSQL, ${size.stops} stops of the server`, await stopServer({ server, ...size }));
} finally {
  await server.stop();
}
