import type { Run, RunKind, Summary } from '../api/types.ts';
import { duration } from '../ui/words.ts';
import { visible } from '../values/text.ts';

export const KIND_LABELS: Record<RunKind, string> = {
  changes: 'Command',
  filter: 'Filter',
  library: 'Library',
  pipeline: 'Pipeline',
  service: 'HTTP API',
  maintenance: 'Maintenance',
};

export function titleOf({ name, kind, collections }: Run): string {
  return visible(name ?? (collections.map(({ collection }) => collection).join(', ') || `${KIND_LABELS[kind]} run`));
}

export function durationOf({ startedAt, endedAt }: Run): string | undefined {
  return endedAt && duration(Date.parse(endedAt) - Date.parse(startedAt));
}

export function awaitsApproval({ status }: Summary): boolean {
  return status === 'held' || status === 'planned';
}
