import type { Engine } from '../../changes/engine.ts';
import { DeltamarkError } from '../../core/errors.ts';
import { toValue } from '../../core/serialize.ts';
import { quote } from '../../core/text.ts';
import type { RunOptions } from '../options.ts';
import type { Plan } from '../plan.ts';
import type { Secrets } from '../secrets.ts';
import type { PipelineSummary } from '../summary.ts';
import { runPlan } from './activation.ts';
import { Connections } from './connections.ts';
import type { Shared } from './shared.ts';

/** A plan, with the secrets that were met on the way to it. */
export interface Loaded {
  readonly plan: Plan;
  readonly secrets: Secrets;
}

/** Runs a pipeline in this process. */
export async function runLoaded(
  engine: Engine,
  { plan, secrets }: Loaded,
  options: RunOptions,
): Promise<PipelineSummary> {
  checkApply(plan, options);
  const connections = new Connections(secrets);
  const shared: Shared = { engine, entry: plan.file, options, secrets, connections, state: new Map() };
  const start = { value: toValue(options.input ?? null), beside: {} };
  try {
    const summary = await runPlan(plan, shared, { start, signal: options.signal, id: options.runId });
    await options.afterRun?.(summary).catch((error) => {
      throw secrets.scrubError(error);
    });
    return summary;
  } finally {
    await connections.close();
  }
}

export function checkApply({ name, steps }: Plan, { apply, dryRun }: Pick<RunOptions, 'apply' | 'dryRun'>): void {
  if (apply === undefined) return;
  if (dryRun) {
    throw new DeltamarkError('USAGE', 'A held run cannot be applied in a dry run.', {
      hint: `See its changes with: deltamark show ${apply}`,
    });
  }
  if (!steps.some(({ definition }) => definition.kind === 'compare')) {
    throw new DeltamarkError('USAGE', `${quote(name)} has no find_changes, so it has no held changes to deliver.`, {
      hint: 'Name the pipeline whose own run was held.',
    });
  }
}
