import { type Claim, moveClaim, takeClaim } from '../../ledger/claims.ts';
import { systemHost } from '../../ledger/host.ts';
import type { Call } from '../invoke.ts';
import { withRun } from '../route.ts';
import { readPipelines, runPipelineFile } from './pipeline-jobs.ts';
import type { JobContext } from './protocol.ts';

let loading: Promise<typeof import('./requests.ts')> | undefined;

/** A pipeline's thread has no use for the routes. */
function requests(): NonNullable<typeof loading> {
  loading ??= import('./requests.ts');
  return loading;
}

/** Everything that the main thread can ask of another. Inputs and results are plain data. */
export const JOBS = {
  ready: async (_: undefined) => void (await requests()),
  request: async (call: Call, context: JobContext) => (await requests()).answer(call, context),
  approve: (held: { environment: string; run: string; collection: string }, { engine }: JobContext) =>
    withRun(engine.inEnvironment(held.environment), held.run, async (run) => void (await run.apply(held.collection))),
  upkeep: (_: undefined, { engine }: JobContext) => engine.upkeep(),
  takeClaim: ({ claim, slot }: { claim: Claim; slot: number | undefined }, { engine }: JobContext) =>
    takeClaim(engine.store, systemHost, claim, slot),
  moveClaim: (claim: Claim, { engine }: JobContext) => moveClaim(engine.store, systemHost, claim),
  readPipelines,
  runPipelineFile,
};

export type JobName = keyof typeof JOBS;
export type JobInput<Name extends JobName> = Parameters<(typeof JOBS)[Name]>[0];
export type JobResult<Name extends JobName> = Awaited<ReturnType<(typeof JOBS)[Name]>>;
