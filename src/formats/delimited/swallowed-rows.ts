import type { Rows } from '../table/rows.ts';

const LF = 0x0a;
const CR = 0x0d;

/**
 * The line of the first row that runs over several lines, each of which has the cells of a whole row; or 0. That is
 * what becomes of `"Bud` and a later `12"` in a file that never quotes its cells.
 */
export function findSwallowedRows({ bytes, count, spans, lines }: Rows, delimiter: string, width: number): number {
  // With two columns, any text of two lines with a comma in the second would fit.
  if (width < 3 || Buffer.byteLength(delimiter) > 1) return 0;
  const mark = delimiter.charCodeAt(0);
  for (let row = 0; row < count; row++) {
    if (row + 1 < count && lines[row + 1] === lines[row]! + 1) continue;
    if (holdsWholeRows(bytes, spans[2 * row]!, spans[2 * row + 1]!, mark, width)) return lines[row]!;
  }
  return 0;
}

/** Goes backwards, since the last line of an ordinary cell is the shortest way to a no. */
function holdsWholeRows(bytes: Buffer, start: number, end: number, delimiter: number, width: number): boolean {
  let cells = 1;
  let broken = false;
  for (let at = end - 1; at >= start; at--) {
    const byte = bytes[at];
    if (byte === delimiter) cells++;
    else if (byte === LF || (byte === CR && bytes[at + 1] !== LF)) {
      if (cells !== width) return false;
      cells = 1;
      broken = true;
    }
  }
  return broken && cells === width;
}
