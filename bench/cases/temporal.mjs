// Pipelines on Temporal workers, with a development server and PostgreSQL on this machine.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startRestApi } from '../../examples/stand-ins/rest-api.mjs';
import { startPostgres } from '../../test/services/servers/postgres.mjs';
import { startTemporal, startWorker } from '../../test/services/servers/temporal.mjs';
import { compare, timeProcess } from '../measure.mjs';
import { DELTAMARK } from '../paths.mjs';
import { count, megabytes } from '../report.mjs';
import { firstDay } from '../workload/days.mjs';
import { extractOf } from '../workload/extracts.mjs';
import { CSV } from '../workload/shapes.mjs';

const LATENCY_MS = 100;
const CONCURRENCY = 5;
const MOST_CALLS = 2400;
const LIMITS = { events: 51_200, bytes: 50 * 2 ** 20 };

/** `queues` gives the number of workers for each task queue. */
async function withCluster(dir, queues, slots, body) {
  const started = [];
  const keep = async (starting) => started[started.push(await starting) - 1];
  try {
    const [temporal, postgres] = [await keep(startTemporal()), await keep(startPostgres())];
    const flagsFor = (queue) => ['--temporal', temporal.address, '--store', postgres.url, '--task-queue', queue];
    for (const [queue, workers] of Object.entries(queues)) {
      for (let n = 0; n < workers; n++) await keep(startWorker([...flagsFor(queue), '--slots', String(slots)]));
    }
    let runs = 0;
    /** Each run is a first load, in an environment of its own. */
    async function run(queue, expected) {
      const args = ['run', 'pipeline.yaml', ...flagsFor(queue), '--env', `run-${++runs}`, '--summary', 'summary.json'];
      const measurement = await timeProcess([DELTAMARK, ...args], { cwd: dir });
      const { committed } = JSON.parse(readFileSync(join(dir, 'summary.json'), 'utf8')).collections[0];
      if (committed !== expected) throw new Error(`The run committed ${committed} changes of ${expected}.`);
      return measurement;
    }
    return await body({ temporal, run });
  } finally {
    for (const server of started.reverse()) await server.stop();
  }
}

function writePipeline(dir, records, connectors, step) {
  const steps = [
    { type: 'read', config: { path: extractOf(CSV, firstDay(records)).path } },
    { type: 'find_changes', config: { collection: 'customers', key: CSV.key } },
    step,
  ];
  writeFileSync(join(dir, 'pipeline.yaml'), JSON.stringify({ connectors, steps }));
}

async function threeWorkers({ dir, records, pairs }) {
  const changes = Math.min(MOST_CALLS, Math.round(records / 25));
  const api = await startRestApi({ latencyMs: LATENCY_MS });
  const config = '{ "connector": "api", "method": "create", "args": { "resource": "customers", "data": input } }';
  writePipeline(
    dir,
    changes,
    { api: { type: 'http', base_url: api.url } },
    { type: 'call_method', concurrency: CONCURRENCY, config },
  );
  try {
    return await withCluster(dir, { one: 1, three: 3 }, 1, async ({ run }) => {
      const deliver = (queue) => async () => {
        const measurement = await run(queue, changes);
        const calls = api.calls.splice(0).length;
        if (calls !== changes) throw new Error(`The API got ${calls} calls for ${changes} changes.`);
        return measurement;
      };
      const { ratio, ours, peer } = await compare({
        ours: deliver('three'),
        peer: deliver('one'),
        pairs: Math.min(pairs, 3),
      });
      return {
        label: `Three workers against one, ${CONCURRENCY} calls at once each: ${count(changes)} changes at ${LATENCY_MS} ms a call`,
        figure: `${(1 / ratio).toFixed(2)} times as fast (${ours.wall.toFixed(1)} s against ${peer.wall.toFixed(1)} s)`,
        target: '2.5 times',
        met: 1 / ratio >= 2.5,
      };
    });
  } finally {
    await api.close();
  }
}

async function longRun({ dir, records }) {
  writePipeline(dir, records, {}, { type: 'transform', config: '{ "change": $change.id, "record": input }' });
  return withCluster(dir, { two: 2 }, 4, async ({ temporal, run }) => {
    const { wall } = await run('two', records);
    const histories = await historiesOf(temporal);
    const most = (name) => Math.max(...histories.map((history) => Number(history[name])));
    const [events, bytes] = [most('historyLength'), most('historySizeBytes')];
    return {
      label: 'Stage, transform and commit every record as a change, on two workers',
      figure: `${wall.toFixed(0)} s, ${count(records / wall)} a second; the largest of ${histories.length} histories has ${count(events)} events and ${megabytes(bytes)}`,
      target: `${count(LIMITS.events)} events, 50 MB`,
      met: events < LIMITS.events && bytes < LIMITS.bytes,
    };
  });
}

/** Temporal's list follows the workflows a moment later. */
async function historiesOf(temporal) {
  for (;;) {
    const listed = await temporal.ask('workflow', 'list');
    if (listed.some(({ status }) => status.endsWith('COMPLETED')) && listed.every(({ closeTime }) => closeTime))
      return listed;
  }
}

export const cases = { 'three-workers': threeWorkers, 'long-run': longRun };
