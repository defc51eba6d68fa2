import type { ReactNode } from 'react';
import type { Findings, Op } from '../api/types.ts';
import { go, linkWith } from '../shell/place.ts';
import { OP_LABELS, OPS, PAST, totalOf } from '../ui/ops.tsx';
import { count } from '../ui/words.ts';
import { visible } from '../values/text.ts';
import type { ChangeFilter } from './filter.ts';

const MOST_CHIPS = 8;

interface FilterProps {
  findings: Findings;
  filter: ChangeFilter;
}

function filterLink({ op, field }: ChangeFilter): string {
  return linkWith({ op, field, at: undefined });
}

export function PathTabs({ findings, filter }: FilterProps): ReactNode {
  const tab = (op: Op | undefined, label: string, number: number): ReactNode => (
    <a key={label} href={filterLink({ op })} className={number > 0 ? op : 'none'} aria-current={op === filter.op}>
      <span>{label}</span> <b>{count(number)}</b>
    </a>
  );
  return (
    <div className="path-tabs">
      <nav aria-label="Path">
        {tab(undefined, 'All changes', totalOf(findings))}
        {OPS.map((op) => tab(op, OP_LABELS[op], findings[PAST[op]]))}
      </nav>
      <p>
        <span>{count(findings.unchanged)} unchanged</span>
        {findings.rejected > 0 && <span className="delete">{count(findings.rejected)} rejected</span>}
      </p>
    </div>
  );
}

/** The most changed fields as chips, and the others in a menu. */
export function FieldChips({ findings, filter }: FilterProps): ReactNode {
  const fields = Object.entries(findings.fields).sort(([, a], [, b]) => b - a);
  if (fields.length === 0) return null;
  const isChip = ([name]: [string, number], place: number): boolean => place < MOST_CHIPS || name === filter.field;
  const others = fields.filter((field, place) => !isChip(field, place));
  return (
    <nav className="chips field-chips" aria-label="Changed field">
      <span className="soft">Changed fields</span>
      {fields.filter(isChip).map(([field, number]) => (
        <a
          key={field}
          className="chip"
          href={filterLink(field === filter.field ? {} : { field })}
          aria-current={field === filter.field}
        >
          <span className="clip">{visible(field)}</span> <b>{count(number)}</b>
        </a>
      ))}
      {others.length > 0 && (
        <select aria-label="Other changed fields" value="" onChange={(event) => go(event.target.value)}>
          <option value="">{count(others.length)} more…</option>
          {others.map(([field, number]) => (
            <option key={field} value={filterLink({ field })}>
              {visible(field)} ({count(number)})
            </option>
          ))}
        </select>
      )}
    </nav>
  );
}
