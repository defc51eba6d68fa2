import type { Command } from 'commander';
import { addKeysOption } from '../keys.ts';
import { withEngine } from '../ledger.ts';
import { addExamples, addLedgerOptions, type LedgerFlags } from '../options.ts';
import { countChanges, saySummary } from '../summary-line.ts';
import { say } from '../terminal.ts';

interface Flags extends LedgerFlags {
  collection?: string;
  keys?: string;
  quiet?: boolean;
}

export function define(command: Command): void {
  command
    .description(
      'Commits what a run of "filter" or "changes --no-commit" released. With --keys, commits only those: ' +
        'all of them, or none if one was never staged.',
    )
    .argument('<run>', "the run's id")
    .option('-c, --collection <name>', 'only this collection; --keys needs it if the run has several');
  addKeysOption(command).option('-q, --quiet', 'print no summary line');
  addExamples(addLedgerOptions(command), {
    'Everything was delivered': 'deltamark commit RUN',
    'Some of it was': 'deltamark commit RUN -c accounts --keys delivered.jsonl',
  }).action(commit);
}

async function commit(id: string, flags: Flags): Promise<void> {
  const keys = flags.keys === undefined ? undefined : await (await import('../json-lines.ts')).readKeys(flags.keys);
  await withEngine(flags, { create: false }, async (engine) => {
    const run = await engine.resumeRun(id);
    try {
      await (keys ? run.commitKeys(flags.collection, keys) : run.commitAll(flags.collection));
    } catch (error) {
      await run.leaveOpen().catch(() => {});
      throw error;
    }
    // More items may be filtered under a run's name, so only a run over an extract is over once all is committed.
    const { kind, collections } = await engine.showRun(id);
    const isOver = kind !== 'filter' && collections.every((summary) => summary.committed >= countChanges(summary));
    await (isOver ? run.end() : run.leaveOpen());

    if (flags.quiet) return;
    const summaries = (await run.summaries()).filter(
      ({ collection }) => collection === (flags.collection ?? collection),
    );
    for (const summary of summaries) saySummary(summary, flags);
    if (summaries.length === 0) say('Nothing to commit.');
  });
}
