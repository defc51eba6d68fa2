import { tmpdir } from 'node:os';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Client } from '../../server/client.ts';
import { apiContract } from '../../server/contract.ts';
import { sendingPipeline } from '../../server/pipelines.ts';
import {
  ADMIN,
  accounts,
  eventually,
  expectProblem,
  latch,
  launchService,
  newClient,
  type Service,
  startReceiver,
  startService,
} from '../../server/support.ts';
import { workspace } from '../../support/command.ts';
import { startPostgres } from '../servers/postgres.mjs';

let postgres: Awaited<ReturnType<typeof startPostgres>>;

beforeAll(async () => {
  postgres = await startPostgres({ settings: { fsync: 'off' } });
});
afterAll(() => postgres?.stop());

describe('two replicas on PostgreSQL, which take the requests in turn', () => {
  let store: string;
  let replicas: Service[] = [];

  beforeAll(async () => {
    store = await postgres.createDatabase();
    replicas = await Promise.all([0, 1].map(() => launchService(tmpdir(), ['--store', store])));
  });
  afterAll(() => Promise.all(replicas.map((replica) => replica.stop('SIGKILL'))));

  apiContract(() => newClient(...replicas));

  test('a token is made and revoked for both at once', async () => {
    const space = workspace();
    const secret = (await space.run(`token create n8n --store ${store}`)).stdout.trim();
    const statuses = () =>
      Promise.all(replicas.map(async ({ api }) => (await api.with(secret).send('GET', '/v1/session')).status));
    expect(await statuses()).toEqual([200, 200]);
    await space.run(`token revoke n8n --store ${store}`);
    expect(await statuses()).toEqual([401, 401]);
  });

  test.each(['/v1/runs/%00', '/v1/runs?name=%00', '/v1/runs?collection=%00', '/v1/runs?environment=%00'])(
    '%s, with a character that PostgreSQL has no room for, is not blamed on the store',
    async (path) => {
      expect((await replicas[0].api.send('GET', path)).status).toBeLessThan(500);
    },
  );

  test('while the database is down the answer is 503, and afterwards the run goes on', async () => {
    const api = newClient(...replicas);
    const { run } = await api.find(accounts(3));
    await api.get(`${run}/changes`);
    await postgres.crash();
    const refused = await api.send('POST', `${run}/commit`);
    expectProblem(refused, 503, 'STORE_UNAVAILABLE');
    expect(refused.body.retryable).toBe(true);
    const unknown = await api.with('dmk_made-up').send('GET', '/v1/runs');
    expect([unknown.status, unknown.text.includes(String(postgres.port))]).toEqual([503, false]);
    expect([(await api.send('GET', '/healthz')).status, (await api.send('GET', '/readyz')).status]).toEqual([200, 503]);

    await postgres.restart();
    expect(await api.post(`${run}/commit`)).toMatchObject({ status: 'committed', committed: 3 });
    expect(await api.deliver(accounts(3))).toEqual([]);
  });
});

test('each scheduled time starts one run among the replicas, and the schedule outlives one of them', async () => {
  const slow = latch<number>();
  const destination = await startReceiver((count) => (count === 4 ? slow.opened : 200));
  const space = workspace({ 'p/tick.yaml': sendingPipeline(destination.url, '*/2 * * * * *') });
  const args = ['--store', await postgres.createDatabase(), '--pipelines', 'p'];
  const replicas = await Promise.all([0, 1].map(() => startService(space.dir, args)));
  await eventually(() => destination.received.length === 4);
  const api = new Client([replicas[0].url, replicas[1].url], ADMIN);
  for (const _ of replicas) {
    expectProblem(await api.send('POST', '/v1/pipelines/run', { json: { pipeline: 'tick' } }), 409, 'PIPELINE_BUSY');
  }
  const starts = () => replicas.flatMap(({ log }) => log().filter(({ msg }) => msg === 'pipeline started'));
  await eventually(() => starts().length === 4);
  expect(new Set(starts().map(({ due }) => due)).size).toBe(4);
  expect((await api.get('/v1/runs')).runs).toHaveLength(4);

  // The replica that is in the middle of a run dies.
  const { running } = (await api.get('/v1/pipelines')).pipelines[0];
  await replicas.find(({ log }) => log().some(({ run }) => run === running))!.stop('SIGKILL');
  await eventually(() => destination.received.length >= 5);
  slow.open(200);
});
