import { setMaxListeners } from 'node:events';
import { createServer, type Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import type { Logger } from 'pino';
import type { Engine } from '../changes/engine.ts';
import { codeOf, DeltamarkError, messageOf } from '../core/errors.ts';
import { createApp } from './app.ts';
import { loadConsole } from './console-files.ts';
import type { ServiceLimits } from './limits.ts';
import type { Addresses } from './origin.ts';
import { Catalog } from './pipelines/catalog.ts';
import { LocalLauncher } from './pipelines/local-launcher.ts';
import { Pipelines } from './pipelines/pipelines.ts';
import { Refusal } from './refusal.ts';
import { Reporter } from './reporter.ts';
import { LEDGER_ROUTES } from './routes/index.ts';
import { approvalRoute, pipelineRoutes } from './routes/pipelines.ts';
import type { PipelineFolder } from './threads/pipeline-jobs.ts';
import { Threads } from './threads/threads.ts';
import type { WebhookSettings } from './webhook.ts';

export interface ServiceSettings {
  /** As it was given to open `engine`; the threads open it again. */
  store: string | undefined;
  host: string;
  port: number;
  addresses: Addresses;
  adminSecret: string | undefined;
  limits: ServiceLimits;
  pipelines: PipelineFolder | undefined;
  webhook: WebhookSettings | undefined;
  /** How long a shutdown waits for requests and pipelines. */
  graceSeconds: number;
  version: string;
  log: Logger;
}

export interface Service {
  /** The console's address, ending in a slash. */
  url: string;
  stop(): Promise<void>;
}

/** Longer than the 60 s for which common proxies reuse a connection, so that they never meet one being closed. */
const KEEP_ALIVE_MS = 65_000;
const UPLOAD_MS = 3_600_000;

/** `engine` stays the caller's to close. The main thread only makes small reads with it. */
export async function startService(engine: Engine, settings: ServiceSettings): Promise<Service> {
  const reporter = new Reporter(settings.log, settings.webhook);
  const threads = new Threads({ store: settings.store, environment: engine.environment }, settings.limits.scans);
  const catalog = settings.pipelines && new Catalog(settings.pipelines, threads, settings.log);
  const pipelines = new Pipelines(engine.environment, catalog, new LocalLauncher(engine, threads, reporter));
  const outOfTime = new AbortController();
  setMaxListeners(0, outOfTime.signal);
  const routes = {
    ...LEDGER_ROUTES,
    Runs: [...LEDGER_ROUTES.Runs!, approvalRoute(pipelines, threads)],
    Pipelines: pipelineRoutes(pipelines),
  };
  const consoleFiles = await loadConsole();
  const app = createApp({ ...settings, engine, threads, reporter, routes, consoleFiles, signal: outOfTime.signal });
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer(
    { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: UPLOAD_MS, maxHeaderSize: 64 * 1024 },
    listener,
  );
  // The dispatcher says "continue" itself, so that a client learns of a refusal before it sends a large file.
  server.on('checkContinue', listener);

  try {
    await Promise.all([threads.run('write', 'ready', undefined), threads.run('read', 'ready', undefined)]);
    await catalog?.read();
    const address = await listen(server, settings);
    reporter.consoleUrl = settings.addresses.publicUrl?.href ?? address;
    await pipelines.follow(reporter);
    settings.log.info({ address, store: engine.store.location, environment: engine.environment }, 'listening');
  } catch (error) {
    server.close();
    await pipelines.stop();
    await threads.close();
    if (!(error instanceof Refusal) || error.trouble.trace) throw error;
    const { code, detail, hint } = error.trouble;
    throw new DeltamarkError(code as DeltamarkError['code'], detail, { hint });
  }

  const stop = async (): Promise<void> => {
    settings.log.info('stopping');
    const done = Promise.all([drain(server), pipelines.stop()]);
    await Promise.race([done, sleep(settings.graceSeconds * 1000, undefined, { ref: false })]);
    outOfTime.abort();
    await threads.close();
    // The requests that were cut short have had their 503 by the next turn.
    await sleep(0);
    server.closeAllConnections();
    await done;
    await reporter.close();
    settings.log.info('stopped');
  };
  return { url: reporter.consoleUrl, stop };
}

function listen(server: Server, { host, port }: ServiceSettings): Promise<string> {
  return new Promise((resolve, reject) => {
    server.once('error', (cause) => {
      const taken = codeOf(cause) === 'EADDRINUSE';
      const reason = taken ? 'another program has that port' : messageOf(cause);
      const hint = taken ? 'Choose another with --port.' : 'Check --host and --port.';
      reject(new DeltamarkError('USAGE', `Cannot listen on ${host}, port ${port}: ${reason}.`, { hint, cause }));
    });
    server.listen(port, host, () => {
      const bound = server.address() as AddressInfo;
      const name = ['0.0.0.0', '::'].includes(bound.address) ? '127.0.0.1' : bound.address;
      resolve(`http://${isIPv6(name) ? `[${name}]` : name}:${bound.port}/`);
    });
  });
}

/** Takes no new connection, and closes each of the others once it has had its answer. */
async function drain(server: Server): Promise<void> {
  server.prependListener('request', (_, response) => response.setHeader('connection', 'close'));
  const sweep = setInterval(() => server.closeIdleConnections(), 50);
  await new Promise((resolve) => server.close(resolve));
  clearInterval(sweep);
}
