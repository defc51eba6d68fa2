import { memo, type ReactNode } from 'react';
import { isFields } from '../api/json.ts';
import type { Change } from '../api/types.ts';
import { OpMark } from '../ui/ops.tsx';
import { Status } from '../ui/status.tsx';
import { type FieldRow, rowsOfChange } from '../values/field-rows.ts';
import { keyText, shorten, visible } from '../values/text.ts';
import { OldAndNew, ValueText } from '../values/value.tsx';

const MOST_FIELDS = 8;

interface ChangeLineProps {
  /** Undefined while it loads. */
  change: Change | undefined;
  field: string | undefined;
  /** About how many characters a value may take. */
  room: number;
}

/** A change in one line: an update by its changed fields, an add or a delete by its first ones. */
export const ChangeLine = memo(function ChangeLine({ change, field, room }: ChangeLineProps): ReactNode {
  if (!change) return <span className="placeholder" role="img" aria-label="Loading" />;
  const rows = tellingRows(change, field);
  return (
    <>
      <OpMark op={change.op} />
      <bdi className="change-key">{shorten(keyText(change.key), 80)}</bdi>
      <span className="change-fields">
        {change.op === 'update' && rows.length === 0 && (
          <span className="soft">released again, with the same values</span>
        )}
        {rows.slice(0, MOST_FIELDS).map(({ path, state, before, after }, place) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: paths can repeat, and the order never changes.
          <span key={place}>
            <span className="field-name">{shorten(visible(path), room)}</span>{' '}
            {state === 'changed' ? (
              <OldAndNew before={before} after={after} room={room} />
            ) : (
              <ValueText value={after} room={room} />
            )}{' '}
          </span>
        ))}
      </span>
      <span className="change-end">
        {change.op === 'update' && rows.length > 1 && `${rows.length} fields`}
        {change.inDoubt && <Status state="in-doubt" />}
      </span>
    </>
  );
});

function tellingRows(change: Change, field: string | undefined): FieldRow[] {
  const { op, key } = change;
  const rows = rowsOfChange(change);
  if (op !== 'update')
    return rows.filter(({ path, after }) => after !== '' && !(isFields(key) && Object.hasOwn(key, path)));
  const isAsked = ({ path }: FieldRow): number => Number(field !== undefined && `${path}.`.startsWith(`${field}.`));
  return rows.filter(({ state }) => state === 'changed').sort((a, b) => isAsked(b) - isAsked(a));
}
