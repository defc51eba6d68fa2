// `deltamark serve` on SQLite, over HTTP on loopback. The clients run in this process, on the same machine.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, createReadStream, openSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { openLedger } from '../../dist/index.js';
import { median } from '../measure.mjs';
import { DELTAMARK } from '../paths.mjs';
import { count, megabytes } from '../report.mjs';
import { dayAfter, firstDay } from '../workload/days.mjs';
import { extractOf } from '../workload/extracts.mjs';
import { createRandom } from '../workload/random.mjs';
import { CSV } from '../workload/shapes.mjs';

const TOKEN_NAME = 'benchmark';
const COLLECTION = 'items';
const CLIENTS = 32;
const BATCH = 100;
/** A client starts a new run after so many batches, as a workflow does with each activation. */
const BATCHES_PER_RUN = 50;
/** The load lasts a minute at full size, and is shorter for a smaller collection. */
const secondsFor = (records) => Math.max(6, Math.min(60, (60 * records) / 1e6));

const item = (key, version) => ({ key, value: { name: `Customer ${key}`, email: `c${key}@example.com`, version } });

/** Runs `body` against a service with its default settings, a stored token, and its log going to a file. */
async function withService(dir, body) {
  const log = openSync(join(dir, 'service.log'), 'w');
  const command = (...args) =>
    spawn(process.execPath, [DELTAMARK, ...args, '--store', join(dir, 'ledger.db')], {
      stdio: ['ignore', 'pipe', log],
    });
  const firstWords = async (child) => String((await child.stdout[Symbol.asyncIterator]().next()).value).trim();
  const headers = { authorization: `Bearer ${await firstWords(command('token', 'create', TOKEN_NAME))}` };
  const service = command('serve', '--port', '0');
  const closed = once(service, 'exit');
  try {
    const pool = new Pool(/http:\/\/[\d.:]+/.exec(await firstWords(service))[0]);
    const send = async (method, path, body) => {
      const reply = await pool.request({ method, path, headers, body });
      const text = await reply.body.text();
      assert.ok(reply.statusCode < 300, `${method} ${path}: ${text}`);
      return text;
    };
    const post = async (path, json) => JSON.parse((await send('POST', path, JSON.stringify(json))) || 'null');
    const startRun = async () => `/v1/runs/${(await post('/v1/runs')).run}`;
    const memory = async () => Number(/^process_resident_memory_bytes (\d+)/m.exec(await send('GET', '/metrics'))[1]);
    return await body({ send, post, startRun, memory }).finally(() => pool.destroy());
  } finally {
    service.kill();
    await closed;
    closeSync(log);
  }
}

/** Takes a sample every `pause` milliseconds for as long as `work` lasts. */
async function sampleDuring(work, pause, sample) {
  const samples = [];
  let working = true;
  const sampling = async () => {
    for (; working; await sleep(pause)) samples.push(await sample());
  };
  const stop = () => {
    working = false;
  };
  await Promise.all([work.finally(stop), sampling()]);
  return samples;
}

/** How many items of `versions` the ledger takes for changed. With `commit`, they become the baseline. */
async function filterAll(dir, versions, { commit }) {
  const ledger = await openLedger({ store: join(dir, 'ledger.db') });
  const items = Array.from(versions, (version, key) => item(key, version));
  try {
    return await ledger.run(async (run) => {
      const changed = await run.filterChanges(COLLECTION, items, { dryRun: !commit });
      if (commit) await run.commitChanges(COLLECTION, changed);
      return changed.length;
    });
  } finally {
    await ledger.close();
  }
}

/** Each client has keys of its own, all over the collection. It changes every item that it sends. */
async function client({ post, startRun }, number, versions, until) {
  const random = createRandom(number + 1);
  let done = 0;
  while (performance.now() < until) {
    const run = await startRun();
    for (let batch = 0; batch < BATCHES_PER_RUN && performance.now() < until; batch++, done += BATCH) {
      const keys = new Set();
      while (keys.size < BATCH) keys.add(number + CLIENTS * random(Math.floor(versions.length / CLIENTS)));
      const items = [...keys].map((key) => item(key, ++versions[key]));
      const { changedItems } = await post(`${run}/filter-changes`, { collection: COLLECTION, items });
      assert.equal(changedItems.length, BATCH);
      await post(`${run}/commit-changes`, { collection: COLLECTION, items: items.map(({ key }) => ({ key })) });
    }
    await post(`${run}/end`);
  }
  return done;
}

async function load({ dir, records }) {
  const versions = new Uint32Array(records);
  await filterAll(dir, versions, { commit: true });
  const { perSecond, memory } = await withService(dir, async (service) => {
    const start = performance.now();
    const until = start + secondsFor(records) * 1000;
    const clients = Promise.all(Array.from({ length: CLIENTS }, (_, n) => client(service, n, versions, until)));
    let end;
    const timed = clients.then(() => {
      end = performance.now();
    });
    const memory = await sampleDuring(timed, 500, service.memory);
    return { perSecond: (await clients).reduce((a, b) => a + b) / ((end - start) / 1000), memory };
  });
  const lost = await filterAll(dir, versions, { commit: false });
  // The first third is the warm-up.
  const third = Math.floor(memory.length / 3);
  const [middle, last] = [memory.slice(third, 2 * third), memory.slice(2 * third)].map(median);
  return [
    {
      label: `${CLIENTS} HTTP clients filter and commit batches of ${BATCH} changed items for ${secondsFor(records)} s`,
      ...{ figure: `${count(perSecond)} a second`, target: '20,000', met: perSecond >= 20_000 },
    },
    {
      label: 'Items that differ afterwards from what was committed',
      figure: count(lost),
      target: '0',
      met: lost === 0,
    },
    {
      label: "The service's memory in the second and in the last third",
      ...{ figure: `${megabytes(middle)}, ${megabytes(last)}`, target: 'within 10%', met: last <= 1.1 * middle },
    },
  ];
}

function upload({ dir, records }) {
  const day = firstDay(records);
  const extracts = { first: extractOf(CSV, day), "next day's": extractOf(CSV, dayAfter(day)) };
  return withService(dir, async ({ send, startRun }) => {
    const timeOf = async (path) => {
      const start = performance.now();
      await send('GET', path);
      return performance.now() - start;
    };
    await timeOf('/healthz');
    await timeOf('/v1/collections');
    const rows = [];
    for (const [name, { path, changes }] of Object.entries(extracts)) {
      const route = `${await startRun()}/find-changes?collection=customers&key=id&adopt=${name === 'first'}`;
      const uploading = send('POST', route, createReadStream(path));
      const probed = ['/healthz', '/v1/collections'];
      const times = await Promise.all(probed.map((probe) => sampleDuring(uploading, 10, () => timeOf(probe))));
      const { added, updated, deleted } = JSON.parse(await uploading);
      assert.equal(added + updated + deleted, changes);
      for (const [index, probe] of probed.entries()) {
        const slowest = Math.max(...times[index]);
        const figure = `${count(slowest)} ms, of ${count(times[index].length)} requests`;
        rows.push({
          label: `The slowest \`${probe}\` during the ${name} upload`,
          figure,
          target: '100 ms',
          met: slowest <= 100,
        });
      }
    }
    return rows;
  });
}

export const cases = { 'service-load': load, 'service-upload': upload };
