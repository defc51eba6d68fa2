import { type ReactNode, useState } from 'react';
import type { FieldRow } from './field-rows.ts';
import { valueText, visible } from './text.ts';
import { OldAndNew, ValueText } from './value.tsx';

const ROOM = 600;

/** A record, field by field. */
export function FieldList({ rows }: { rows: readonly FieldRow[] }): ReactNode {
  return (
    <dl className="field-list">
      {rows.map((row, place) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: the field "a.b" and the field "b" inside "a" share a path.
        <Field key={place} row={row} />
      ))}
    </dl>
  );
}

function Field({ row: { path, state, before, after } }: { row: FieldRow }): ReactNode {
  const [room, setRoom] = useState(ROOM);
  const isCut = [before, after].some((value) => value !== undefined && valueText(value).length > room);
  return (
    <div className={state}>
      <dt>{visible(path)}</dt>
      <dd>
        {state === 'changed' ? (
          <OldAndNew before={before} after={after} room={room} />
        ) : (
          <ValueText value={after} room={room} />
        )}
        {state === 'ignored' && (
          <small>
            was <ValueText value={before} room={room} />, which does not count as a change
          </small>
        )}
        {isCut && (
          <button type="button" className="text-button" onClick={() => setRoom(Infinity)}>
            Show all
          </button>
        )}
      </dd>
    </div>
  );
}
