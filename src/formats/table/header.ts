import { foldName } from '../../core/path.ts';
import type { Row } from './rows.ts';

export function isFilled(cell: string | undefined): boolean {
  return cell !== undefined && cell.trim() !== '';
}

function filledCount(row: Row): number {
  return row.cells.filter(isFilled).length;
}

/** The number of cells that most rows have; of two as common, the later row's. */
export function usualWidth(rows: readonly Row[]): number {
  const counts = new Map<number, number>();
  let usual = 0;
  for (const { cells } of rows) {
    counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
    if (counts.get(cells.length)! >= (counts.get(usual) ?? 0)) usual = cells.length;
  }
  return usual;
}

/** Whether a row is `width` cells wide, give or take empty cells at its end. */
export function fitsWidth({ cells }: Row, width: number): boolean {
  return cells.length >= width && cells.findLastIndex(isFilled) < width;
}

export function namesKey(row: Row, key: readonly string[]): boolean {
  if (key.length === 0) return false;
  const names = new Set(row.cells.map(foldName));
  return key.every((name) => names.has(foldName(name)));
}

/** Column names seldom start with a digit or end with a colon; values and labels do. */
function looksLikeNames(row: Row): boolean {
  return !row.cells.some((cell) => /^\s*[-+]?\d|:\s*$/.test(cell));
}

function isComment(row: Row): boolean {
  return /^\s*(#|\/\/)\s/.test(row.cells[0] ?? '');
}

/** Whether `above` is a title or a note, and not the header of a table in which `row` is a record. */
function isPreamble(above: Row, row: Row): boolean {
  if (above.cells.length !== row.cells.length || isComment(above) || !looksLikeNames(above)) return true;
  return filledCount(above) < filledCount(row);
}

/**
 * Finds the header among a table's first rows: the row that names the key, or else the first row that is no mere
 * title or note.
 */
export function findHeader(rows: readonly Row[], key: readonly string[]): number {
  const named: number[] = [];
  for (const [index, row] of rows.entries()) {
    if (!namesKey(row, key)) continue;
    const below = rows.slice(index + 1);
    const gapAbove = index > 0 && row.line > rows[index - 1]!.line + 1 && looksLikeNames(row);
    if (!gapAbove && !rows.slice(0, index).every((above) => isPreamble(above, row))) continue;
    // A note such as "id,4711" names the key too, but the rows below it are wider.
    if (below.length === 0 || (looksLikeNames(row) && fitsWidth(below[0]!, row.cells.length))) return index;
    if (usualWidth(below) === row.cells.length) return index;
    named.push(index);
  }
  return named[0] ?? firstFullRow(rows);
}

function firstFullRow(rows: readonly Row[]): number {
  const width = usualWidth(rows);
  const fullest = Math.max(0, ...rows.filter((row) => row.cells.length === width).map(filledCount));
  const isNote = (row: Row): boolean =>
    row.cells.length > 0 &&
    (row.cells.length === width
      ? 2 * filledCount(row) <= fullest && !(width === 2 && isFilled(row.cells[1]))
      : isComment(row) || 2 * filledCount(row) <= fullest);
  const first = rows.findIndex((row) => !isNote(row));
  const row = rows[first];
  if (first <= 0 || row === undefined) return 0;
  return looksLikeNames(row) || rows.slice(0, first).every(isComment) ? first : 0;
}
