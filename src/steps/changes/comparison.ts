import { diff } from '../../changes/diff.ts';
import type { ChangeSet, EngineRun } from '../../changes/engine.ts';
import type { CompareOptions } from '../../changes/options.ts';
import type { Differences, Records } from '../../changes/public.ts';
import type { Change, Findings } from '../../core/change.ts';
import { DeltamarkError } from '../../core/errors.ts';
import { shellWord } from '../../core/text.ts';
import type { Fields } from '../../core/value.ts';
import type { Item } from '../../pipeline/item.ts';
import { isStream } from '../../pipeline/method-call.ts';
import type { CompareHandler, Delivery, StepContext } from '../../pipeline/step.ts';
import { sourceOf } from '../files/input.ts';
import { compareOptionsOf, type FindSettings, guardOptionsOf } from './find-settings.ts';

export const NO_BASELINE = 'find_changes needs "collection" or "previous".';

const NOT_BEGUN = 'The run stopped before this was delivered.';

/** The work of `find_changes` in one run. */
export class Comparison implements CompareHandler<FindSettings> {
  readonly #context: StepContext;
  #changes: ChangeSet | undefined;
  /** In place of `#changes`, where no baseline takes part. */
  #differences: Differences | undefined;
  /** The held run whose changes are being delivered. */
  #applied: EngineRun | undefined;

  constructor(context: StepContext) {
    this.#context = context;
  }

  isPartial({ partial }: FindSettings): boolean {
    return partial === true;
  }

  async stage(records: Records, settings: FindSettings, item: Item): Promise<Findings> {
    const { previous, collection } = settings;
    const context = this.#context;
    const options: CompareOptions = {
      ...compareOptionsOf(settings),
      signal: context.signal,
      onProgress: ({ records: read }) => context.progress(read),
      onReject: ({ input, line, record, reason }) =>
        context.log(
          'warn',
          `Skipped ${line === undefined ? `record ${record}` : `line ${line}`} of ${input}: ${reason}`,
        ),
    };
    if (context.everyRecord) this.#differences = await diff([], records, options);
    else if (previous !== undefined) this.#differences = await diff(await this.#read(previous, item), records, options);
    else if (collection === undefined)
      throw new DeltamarkError('INVALID_CONFIG', NO_BASELINE, { hint: 'Name a collection.' });
    else if (context.apply !== undefined) this.#changes = await this.#apply(context.apply, collection, settings);
    else this.#changes = await this.#find(collection, records, { ...options, ...guardOptionsOf(settings) });
    const { summary } = (this.#changes ?? this.#differences)!;
    for (const notice of summary.notices) context.notice(notice);
    return settings.adopt && this.#changes ? asAdopted(summary) : summary;
  }

  async *release({ collection, adopt }: FindSettings, range?: { from: number; to: number }): AsyncIterable<Delivery> {
    if (this.#differences) {
      const nothing = async (): Promise<void> => {};
      for await (const change of this.#differences) yield { collection, change, commit: nothing, fail: nothing };
      return;
    }
    if (adopt) return;
    this.#changes ??= await this.#context.run.changes(collection);
    const changes = this.#changes;
    const { dryRun } = this.#context;
    for await (const change of range ? releaseRange(changes, range) : changes) {
      yield {
        collection,
        change,
        commit: async () => (dryRun ? undefined : changes.commit(change)),
        fail: async (reason, inDoubt) => (dryRun ? undefined : changes.fail(change, reason, { inDoubt })),
      };
    }
  }

  async close(): Promise<void> {
    await this.#applied?.end();
  }

  async #find(collection: string, records: Records, options: CompareOptions): Promise<ChangeSet> {
    const { run, file } = this.#context;
    try {
      return await run.findChanges(collection, records, options);
    } catch (error) {
      if (!(error instanceof DeltamarkError) || error.code !== 'RUN_HELD' || this.#context.dryRun) throw error;
      // The engine's advice, `deltamark apply`, would commit the changes without taking them down the paths.
      const hint = `Check the source. If the changes are right, deliver them with: deltamark run ${shellWord(file)} --apply ${run.id}`;
      throw new DeltamarkError('RUN_HELD', error.message, { hint, details: error.details });
    }
  }

  async #apply(id: string, collection: string, { wait_seconds: waitSeconds }: FindSettings): Promise<ChangeSet> {
    const held = await this.#context.engine.resumeRun(id);
    const changes = await held.apply(collection, { waitSeconds });
    this.#applied = held;
    return changes;
  }

  async #read(previous: NonNullable<FindSettings['previous']>, item: Item): Promise<Records> {
    if (typeof previous === 'string') return sourceOf({ path: previous }, this.#context);
    if ('path' in previous) return sourceOf(previous, this.#context);
    const reply = await item.call(previous);
    return (isStream(reply) || Array.isArray(reply) ? reply : [reply]) as Records<Fields>;
  }
}

/** Adopted records go down no path. */
function asAdopted(findings: Findings): Findings {
  return {
    ...findings,
    added: 0,
    updated: 0,
    deleted: 0,
    unchanged: findings.added + findings.updated + findings.unchanged,
  };
}

/** What was released with its batch, but never handed out, certainly did not arrive. */
async function* releaseRange(changes: ChangeSet, range: { from: number; to: number }): AsyncIterable<Change> {
  for await (const batch of changes.release(range)) {
    let next = 0;
    try {
      while (next < batch.length) yield batch[next++]!.parse();
    } finally {
      await Promise.all(batch.slice(next).map((staged) => changes.fail(staged.parse(), NOT_BEGUN)));
    }
  }
}
