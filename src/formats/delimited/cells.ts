import type { Layout } from '../source.ts';

export type DelimitedLayout = Extract<Layout, { kind: 'delimited' }>;

/** How a row falls into cells. */
export type Dialect = Pick<DelimitedLayout, 'delimiter' | 'spaced' | 'unquoted'>;

const QUOTE = 0x22;
const SPACE = 0x20;

/** `splitCells` met a quote that is not closed where a cell ends. */
export const BROKEN_QUOTE = -1;

/**
 * Writes the first `most` cells of a row to `cells`, and returns how many the row has, or `BROKEN_QUOTE`.
 *
 * Text after a closing quote, as in `"Bud" Smith`, makes the whole cell literal, unless the quotes enclose a delimiter
 * or a line end: then a stray quote may have swallowed other cells.
 */
export function splitCells(row: string, dialect: Dialect, cells: string[], most: number): number {
  const { delimiter } = dialect;
  const quote = dialect.unquoted ? -1 : QUOTE;
  const spaced = dialect.spaced === true;
  const length = row.length;
  let count = 0;
  for (let at = 0; at <= length; count++) {
    if (spaced) while (at < length && row.charCodeAt(at) === SPACE) at++;
    let end: number;
    let cell: string;
    if (at < length && row.charCodeAt(at) === quote) {
      let close = row.indexOf('"', at + 1);
      const firstQuote = close;
      while (close >= 0 && close + 1 < length && row.charCodeAt(close + 1) === QUOTE) {
        close = row.indexOf('"', close + 2);
      }
      if (close < 0) return BROKEN_QUOTE;
      end = row.indexOf(delimiter, close + 1);
      if (end < 0) end = length;
      cell = row.slice(at + 1, close);
      if (end > close + 1 && row.slice(close + 1, end).trim() !== '') {
        if (cell.includes(delimiter) || /[\r\n]/.test(cell)) return BROKEN_QUOTE;
        cell = row.slice(at, end);
      } else if (firstQuote !== close) {
        cell = cell.replaceAll('""', '"');
      }
    } else {
      end = row.indexOf(delimiter, at);
      if (end < 0) end = length;
      cell = row.slice(at, end);
    }
    if (count < most) cells[count] = cell;
    at = end + delimiter.length;
  }
  return count;
}

/** The row that `splitCells` reads as these cells, with commas. */
export function joinCells(cells: readonly string[]): string {
  return cells.map((cell) => (/^\ufeff|[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(',');
}
