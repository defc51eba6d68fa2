// One of several processes that filter, deliver and commit at once. Usage: filtering-process.mjs STORE DESTINATION NAME
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRandom } from '../../bench/workload/random.mjs';
import { openLedger } from '../../dist/index.js';

const ROUNDS = 12;
const [store, destination, name] = process.argv.slice(2);
const random = createRandom(Number(name) + 1);

// All start together, so that they also race to create the ledger.
process.send('ready');
await once(process, 'message');
const ledger = await openLedger({ store });
for (let round = 0; round < ROUNDS; round++) {
  const items = [
    ...Array.from({ length: 5 }, (_, index) => ({ key: `contested ${index * 8 + random(8)}`, value: random(3) })),
    { key: `agreed ${round}`, value: 0 },
    { key: `own ${name}`, value: round % 3 },
  ];
  await ledger.run(async (run) => {
    const changed = await run.filterChanges('shared', items);
    await sleep(random(5));
    appendFileSync(destination, changed.map((item) => `${JSON.stringify(item)}\n`).join(''));
    await sleep(random(5));
    await run.commitChanges('shared', changed);
  });
}
await ledger.close();
process.disconnect();
