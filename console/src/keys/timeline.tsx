import type { ReactNode } from 'react';
import type { Version } from '../api/types.ts';
import { linkTo } from '../shell/place.ts';
import { OP_LABELS, OpMark } from '../ui/ops.tsx';
import { Status } from '../ui/status.tsx';
import { Time } from '../ui/time.tsx';
import { FieldList } from '../values/field-list.tsx';
import { rowsOfField, rowsOfValue } from '../values/field-rows.ts';

/** Takes the versions oldest first, and shows them newest first. */
export function Timeline({ versions, collection }: { versions: readonly Version[]; collection: string }): ReactNode {
  return (
    <ol className="timeline">
      {versions.toReversed().map((version) => (
        <li key={`${version.run} ${version.id}`}>
          <OpMark op={version.op} />
          <div className="stack tight">
            <div className="version-head">
              <strong>{OP_LABELS[version.op]}</strong>
              <Status state={version.outcome} />
              <a href={linkTo('run', { run: version.run, collection })}>
                <Time at={version.at} form="moment" />
              </a>
            </div>
            {version.reason && <p className="reason">{version.reason}</p>}
            <Fields version={version} />
          </div>
        </li>
      ))}
    </ol>
  );
}

function Fields({ version: { op, fields, value } }: { version: Version }): ReactNode {
  if (op === 'update' && fields.length > 0) {
    const rows = fields.flatMap(({ field, before, after }) => rowsOfField(field, before, after));
    const changed = rows.filter(({ state }) => state === 'changed');
    return <FieldList rows={changed.length > 0 ? changed : rows} />;
  }
  if (op === 'delete' && value === null) return null;
  return (
    <details>
      <summary>Show the value</summary>
      <FieldList rows={rowsOfValue(value)} />
    </details>
  );
}
