// Delivers an extract's changes with the library. Usage: node deliver.mjs monday.csv, then node deliver.mjs tuesday.csv
import { openLedger, readRecords } from 'deltamark';

/** Stands for the call to your destination. A change for which it throws is offered again by the next run. */
async function push(change) {
  console.log(change.op, change.key.AccountID);
}

const ledger = await openLedger();
try {
  await ledger.run(async (run) => {
    const changes = await run.findChanges('delivered-accounts', readRecords(process.argv[2]), { key: 'AccountID' });
    const { added, updated, deleted, committed } = await changes.deliver(push, { concurrency: 4 });
    console.log(`committed ${committed} of ${added + updated + deleted}`);
  });
} finally {
  await ledger.close();
}
