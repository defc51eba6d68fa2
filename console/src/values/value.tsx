import type { ReactNode } from 'react';
import type { Value } from '../api/json.ts';
import { isSame } from './field-rows.ts';
import { contrastingTexts, type Pieces, shorten, shortenPieces, splitAtDifference, valueText } from './text.ts';

/** `room` is about how many characters may be shown. */
export function ValueText({ value, room }: { value: Value | undefined; room: number }): ReactNode {
  if (value === undefined || value === null) return <i className="nothing">{value === null ? 'null' : 'absent'}</i>;
  if (value === '') return <i className="nothing">empty</i>;
  return <bdi>{shorten(valueText(value), room)}</bdi>;
}

interface OldAndNewProps {
  before?: Value;
  after?: Value;
  room: number;
}

export function OldAndNew({ before, after, room }: OldAndNewProps): ReactNode {
  if (isSame(before, after)) {
    return (
      <ins title="The same as in the baseline, but the destination may hold another value">
        <ValueText value={after} room={room} />
      </ins>
    );
  }
  const pieces =
    isSomething(before) && isSomething(after) ? splitAtDifference(...contrastingTexts(before, after)) : undefined;
  return (
    <span className="old-and-new">
      <del>{pieces ? <Marked pieces={pieces[0]} room={room} /> : <ValueText value={before} room={room} />}</del>
      <span className="arrow" role="img" aria-label="became">
        →
      </span>
      <ins>{pieces ? <Marked pieces={pieces[1]} room={room} /> : <ValueText value={after} room={room} />}</ins>
    </span>
  );
}

function isSomething(value: Value | undefined): value is Value {
  return value !== undefined && value !== null && value !== '';
}

function Marked({ pieces, room }: { pieces: Pieces; room: number }): ReactNode {
  const [start, differing, end] = shortenPieces(pieces, room);
  return (
    <bdi>
      {start}
      {differing && (start || pieces[2]) ? <mark>{differing}</mark> : differing}
      {end}
    </bdi>
  );
}
