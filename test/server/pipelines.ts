import type { Client } from './client.ts';
import { eventually } from './support.ts';

/** Posts each record that leaves accounts.csv to the connector `api`. */
export function syncPipeline() {
  return `
connectors: { api: { type: http } }
steps:
  - { name: extract, type: read, config: { path: accounts.csv } }
  - type: find_changes
    config: { collection: accounts, key: [id] }
    delete:
      - type: call_method
        config: '{ "connector": "api", "method": "create", "args": { "resource": "gone", "data": input } }'
`;
}

/** Makes one call to `url` in each run. */
export function sendingPipeline(url: string, schedule: string) {
  return `
schedule: "${schedule}"
connectors: { api: { type: http, base_url: "${url}" } }
steps:
  - { type: call_method, config: { connector: api, method: create, args: { resource: ticks, data: {} } } }
`;
}

export async function runNow(api: Client, pipeline: string) {
  return ended(api, pipeline, (await api.post('/v1/pipelines/run', { pipeline })).run);
}

/** The run, once its pipeline is free again. */
export async function ended(api: Client, pipeline: string, run: string) {
  await eventually(async () => {
    const { pipelines } = await api.get('/v1/pipelines');
    return pipelines.find(({ name }: { name: string }) => name === pipeline).running !== run;
  });
  return api.get(`/v1/runs/${run}`);
}
