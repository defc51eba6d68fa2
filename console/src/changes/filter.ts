import { fieldOf } from '../api/json.ts';
import type { Change, Findings, Op } from '../api/types.ts';
import type { Place } from '../shell/place.ts';
import { OPS, PAST, totalOf } from '../ui/ops.tsx';

export interface ChangeFilter {
  op?: Op;
  /** Only updates that changed this field. */
  field?: string;
}

export function filterOf({ op, field }: Place['params']): ChangeFilter {
  return field === undefined ? { op: OPS.find((known) => known === op) } : { op: 'update', field };
}

export function passes(change: Change, { op, field }: ChangeFilter): boolean {
  return (op === undefined || change.op === op) && (field === undefined || change.changed?.includes(field) === true);
}

/** Where the changes that pass a filter lie among all. */
export interface Extent {
  total: number;
  /** The index of the first, if they lie side by side. Then any of them can be asked for directly. */
  start?: number;
}

/** Adds and updates are mixed, in input order; deletes follow them. */
export function extentOf(findings: Findings, { op, field }: ChangeFilter): Extent {
  if (op === undefined) return { total: totalOf(findings), start: 0 };
  const mixed = findings.added + findings.updated;
  if (op === 'delete') return { total: findings.deleted, start: mixed };
  const total = field === undefined ? findings[PAST[op]] : (fieldOf(findings.fields, field) ?? 0);
  return { total, start: total === mixed ? 0 : undefined };
}
