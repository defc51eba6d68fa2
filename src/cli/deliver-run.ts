// What `changes` and `apply` share: release, write, commit, and say what became of the run.
import type { ChangeSet, Engine, EngineRun } from '../changes/engine.ts';
import type { Summary } from '../core/change.ts';
import { EXIT } from './failure.ts';
import { interruptibly } from './interrupt.ts';
import { type Opening, suggest, withEngine } from './ledger.ts';
import type { LedgerFlags } from './options.ts';
import { checkDistinct, type OutputFlags, outputFiles } from './output-options.ts';
import { forgiveClosedPipe } from './print.ts';
import { failedSummary, writeSummary } from './summary-file.ts';
import { countChanges, saySummary } from './summary-line.ts';
import { sayNotice } from './terminal.ts';
import { type Writing, writeChanges } from './write-changes.ts';

export interface DeliveryFlags extends LedgerFlags, OutputFlags {
  collection?: string;
  /** False with `--no-commit`. */
  commit: boolean;
  dryRun?: boolean;
  plan?: boolean;
  adopt?: boolean;
}

/** How a command comes by its changes. */
export interface Staging extends Opening {
  /** The run's id, if it exists already. A failure of `stage` then leaves the run as it was. */
  resumes?: string;
  stage(run: EngineRun, signal: AbortSignal, engine: Engine): Promise<ChangeSet>;
}

/** What is known of the run by the time the command stops. */
interface Outcome {
  summary?: Summary | undefined;
}

export async function deliverRun(flags: DeliveryFlags, staging: Staging): Promise<void> {
  const outcome: Outcome = {};
  try {
    await interruptibly((signal) =>
      withEngine(flags, staging, (engine) => conduct(engine, flags, staging, outcome, signal)),
    );
  } catch (error) {
    const { summary } = outcome;
    if (summary && countChanges(summary) > 0) report(summary, flags);
    const unstarted = { run: staging.resumes ?? null, collection: flags.collection ?? null, ...failedSummary(error) };
    // The run's own failure is the one to report.
    await writeSummary(flags.summary, summary ?? unstarted).catch(() => {});
    throw error;
  }
  report(outcome.summary!, flags);
  await writeSummary(flags.summary, outcome.summary);
  if (flags.exitCode && !flags.adopt && countChanges(outcome.summary!) > 0) process.exitCode = EXIT.changes;
}

async function conduct(
  engine: Engine,
  flags: DeliveryFlags,
  staging: Staging,
  outcome: Outcome,
  signal: AbortSignal,
): Promise<void> {
  for (const path of outputFiles(flags)) checkDistinct(path, [engine.store.location]);
  const run = await (staging.resumes === undefined
    ? engine.startRun({ kind: 'changes', dryRun: flags.dryRun })
    : engine.resumeRun(staging.resumes));
  let changes: ChangeSet | undefined;
  const summarize = async (): Promise<void> => {
    const name = changes?.summary.collection ?? flags.collection;
    outcome.summary = (await run.summaries()).find(({ collection }) => collection === name) ?? changes?.summary;
  };
  try {
    changes = await staging.stage(run, signal, engine);
    await handOver(changes, flags, signal);
    await (flags.commit ? run.end() : run.leaveOpen());
  } catch (error) {
    const isUntouched = staging.resumes !== undefined && !changes;
    // If the store is what failed, this fails too; the next run then finds this one dead.
    await (isUntouched ? run.leaveOpen() : run.end({ error }).then(summarize)).catch(() => {});
    throw error;
  }
  await summarize();
}

async function handOver(changes: ChangeSet, flags: DeliveryFlags, signal: AbortSignal): Promise<void> {
  if (flags.adopt) return;
  const { run, collection } = changes.summary;
  const writing: Writing = { collection, run, signal };
  if (!flags.dryRun) writing.seeRest = `To see everything: ${suggest(flags, 'show', run, '--changes')}`;
  if (flags.dryRun || flags.plan) {
    // A command delivers, and nothing may be delivered yet.
    return writeChanges(changes, { ...flags, exec: undefined }, writing).catch(forgiveClosedPipe);
  }
  await writeChanges(changes, flags, { ...writing, release: () => changes.release() });
  signal.throwIfAborted();
  if (flags.commit) await changes.commitAll();
}

function report(summary: Summary, flags: DeliveryFlags): void {
  for (const notice of summary.notices) sayNotice(notice);
  if (flags.quiet) return;
  const isAdopted = flags.adopt && summary.status === 'committed';
  saySummary(summary, flags, isAdopted ? `Committed as run ${summary.run}: adopted, and nothing released.` : undefined);
}
