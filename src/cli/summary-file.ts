import type { Findings, Problem } from '../core/change.ts';
import { DeltamarkError, messageOf } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import { pour } from './destinations/destination.ts';
import { fileDestination } from './destinations/file.ts';

/** Writes the file of `--summary`, if one was asked for. */
export async function writeSummary(path: string | undefined, summary: unknown): Promise<void> {
  if (path !== undefined) await pour([`${stringifyJson(summary)}\n`], fileDestination(path));
}

/** The summary of a command that failed before it had found anything. */
export function failedSummary(error: unknown): Findings & { status: 'failed'; problem: Problem } {
  const { code, hint } = error instanceof DeltamarkError ? error : { code: 'BUG', hint: 'Please report this.' };
  return {
    status: 'failed',
    ...{ added: 0, updated: 0, deleted: 0, unchanged: 0, rejected: 0 },
    ...{ fields: {}, columns: { added: [], removed: [] }, notices: [] },
    problem: { code, message: messageOf(error), hint },
  };
}
