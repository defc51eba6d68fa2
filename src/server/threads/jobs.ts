import { type Claim, moveClaim, takeClaim } from '../../ledger/claims.ts';
import { systemHost } from '../../ledger/host.ts';
import { type Call, invoke } from '../invoke.ts';
import { withRun } from '../route.ts';
import { LEDGER_ROUTES } from '../routes/index.ts';
import { readPipelines, runPipelineFile } from './pipeline-jobs.ts';
import type { JobContext } from './protocol.ts';

const routes = new Map(Object.values(LEDGER_ROUTES).flatMap((group) => group.map((route) => [route.id, route])));

/** Everything that the main thread can ask of another. Inputs and results are plain data. */
export const JOBS = {
  ready: async (_: undefined) => {},
  request: (call: Call, { engine, signal, notify }: JobContext) =>
    invoke(routes.get(call.route)!, call, { engine, signal, announce: (event) => notify({ event }) }),
  approve: (held: { environment: string; run: string; collection: string }, { engine }: JobContext) =>
    withRun(engine.inEnvironment(held.environment), held.run, async (run) => void (await run.apply(held.collection))),
  takeClaim: ({ claim, slot }: { claim: Claim; slot: number | undefined }, { engine }: JobContext) =>
    takeClaim(engine.store, systemHost, claim, slot),
  moveClaim: (claim: Claim, { engine }: JobContext) => moveClaim(engine.store, systemHost, claim),
  readPipelines,
  runPipelineFile,
};

export type JobName = keyof typeof JOBS;
export type JobInput<Name extends JobName> = Parameters<(typeof JOBS)[Name]>[0];
export type JobResult<Name extends JobName> = Awaited<ReturnType<(typeof JOBS)[Name]>>;
