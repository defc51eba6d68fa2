import { isFilled } from './header.ts';
import type { Row } from './rows.ts';
import { isTotals } from './totals.ts';

/** The most rows that are taken for a footer unaided. */
export const MOST_FOOTER_ROWS = 12;

/** The last rows of a table. */
export interface Tail {
  rows: readonly Row[];
  /** How many records stand above them. */
  above: number;
  /** The header, if they follow it directly. */
  header: Row | undefined;
  width: number;
  keyPositions: readonly number[];
  /** No line end follows the last row. */
  unterminated: boolean;
}

/** What database clients and report writers print below a result. */
const CLOSING = /^\W*(?:\d+ (?:rows?|records?)(?: \w+)?|end of (?:report|file|data|list))\W*$/i;
const TRAILER = /^(?:trl|trailer|footer|eof|(?:record|row) ?count):?$/i;
const SENTENCE = /\S\s+\S+\s+\S/;

/** How many of the last rows are no records: totals or a trailer, and notes below them or below a gap. */
export function footerLength(tail: Tail): number {
  const { rows, width } = tail;
  if (width < 2) return 0;
  let firstNote = rows.length;
  while (firstNote > 0 && rows.length - firstNote < MOST_FOOTER_ROWS - 1 && isNote(rows[firstNote - 1]!)) firstNote--;
  for (let start = Math.max(0, firstNote - 1); start < rows.length; start++) {
    const notes = rows.slice(start + 1);
    if (closesTable(tail, start) && notes.every((row) => mayFollowTotals(row, width))) return rows.length - start;
    if (start >= firstNote && startsNotes(tail, start)) return rows.length - start;
  }
  return 0;
}

/** How many rows a closing line such as `(12 rows)` says there are. */
export function statedCount(row: Row): number | undefined {
  const digits = CLOSING.test(textOf(row)) ? /\d+/.exec(textOf(row))?.[0] : undefined;
  return digits === undefined ? undefined : Number(digits);
}

function isNote({ cells }: Row): boolean {
  return cells.filter(isFilled).length === 1;
}

function textOf({ cells }: Row): string {
  return cells.find(isFilled)?.trim() ?? '';
}

/** Anything else could be a record that holds only its key. */
function mayFollowTotals(row: Row, width: number): boolean {
  return row.cells.length < width || /\s/.test(textOf(row));
}

function closesTable({ rows, above, keyPositions }: Tail, index: number): boolean {
  const row = rows[index]!;
  const [label = '', ...numbers] = row.cells.filter(isFilled).map((cell) => cell.trim());
  if (TRAILER.test(label))
    return numbers.every((cell) => /^\d/.test(cell)) && numbers.map(Number).includes(above + index);
  return isTotals(row, keyPositions, { rows: rows.slice(0, index), areAll: above === 0 });
}

function startsNotes({ rows, header, width, unterminated }: Tail, index: number): boolean {
  const notes = rows.slice(index);
  if (CLOSING.test(textOf(notes[0]!))) return true;
  // That is also how a record looks that was cut off in its first cell.
  if (unterminated && notes.length === 1 && notes[0]!.cells.length < width) return false;
  const rowAt = (at: number): Row | undefined => (at === -1 ? header : rows[at]);
  // Some files have a blank line after every row.
  const standsApart = hasGap(rowAt(index - 1), rows[index]) && !hasGap(rowAt(index - 2), rowAt(index - 1));
  return standsApart && notes.some((row) => SENTENCE.test(textOf(row)));
}

function hasGap(upper: Row | undefined, lower: Row | undefined): boolean {
  return (
    upper !== undefined && lower !== undefined && lower.line > upper.line + upper.cells.join().split(/\r\n?|\n/).length
  );
}
