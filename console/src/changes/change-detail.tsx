import type { ReactNode } from 'react';
import type { Change } from '../api/types.ts';
import { timelineLink } from '../keys/key-link.tsx';
import { Icon } from '../ui/icon.tsx';
import { Note } from '../ui/note.tsx';
import { OpMark } from '../ui/ops.tsx';
import { FieldList } from '../values/field-list.tsx';
import { rowsOfChange } from '../values/field-rows.ts';
import { keyText } from '../values/text.ts';

/** Past this many fields, the changed ones come first. */
const FITTING_FIELDS = 12;

/** The whole record of one change. Without a collection there is no timeline to link to. */
export function ChangeDetail({ change, collection }: { change: Change; collection?: string }): ReactNode {
  const rows = rowsOfChange(change);
  if (rows.length > FITTING_FIELDS) rows.sort((a, b) => Number(b.state === 'changed') - Number(a.state === 'changed'));
  return (
    <>
      <div className="detail-head">
        <OpMark op={change.op} />
        <bdi className="change-key">{keyText(change.key)}</bdi>
        {collection !== undefined && (
          <a className="button small" href={timelineLink(collection, change.key)}>
            <Icon name="clock" /> Timeline
          </a>
        )}
      </div>
      {change.inDoubt && <Note tone="info">An earlier release of this key may have reached the destination.</Note>}
      <FieldList rows={rows} />
      {change.id && (
        <p className="detail-foot">
          Change id <span className="mono">{change.id}</span>
        </p>
      )}
    </>
  );
}
