import { isFilled } from './header.ts';
import type { Row } from './rows.ts';

const LABEL =
  /^(?:(?:grand|overall) )?(?:totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal|total g[ée]n[ée]ral|somme|suma|合计|总计|合計|итого) ?:?$/i;
const AMOUNT = /^[-+(\u2212]?\s?\p{Sc}?\s?-?\d[\d.,'\s]*(?:e[-+]?\d+)?[-)%]?\s?\p{Sc}?$/iu;

/** Whether a row is a label such as "Total" with nothing but amounts beside it, and has no key of its own. */
export function looksLikeTotals({ cells }: Row, keyPositions: readonly number[]): boolean {
  const label = cells.findIndex(isFilled);
  if (label < 0 || !LABEL.test(cells[label]!.trim())) return false;
  if (keyPositions.some((position) => position !== label && isFilled(cells[position]))) return false;
  const amounts = cells.slice(label + 1).filter(isFilled);
  return amounts.length > 0 && amounts.every((cell) => AMOUNT.test(cell.trim()));
}

/**
 * Whether `row` sums up `records` and is not one more of them, such as a company named Total: it has no text in a
 * column of text, or one of its amounts is a column's sum or count.
 */
export function sumsUp(row: Row, records: readonly Row[]): boolean {
  if (records.length === 0) return false;
  const label = row.cells.findIndex(isFilled);
  return records[0]!.cells.some((_, position) => {
    if (position === label) return false;
    const column = records.map(({ cells }) => cells[position] ?? '');
    const total = row.cells[position];
    if (!isFilled(total)) return column.every(isFilled);
    return (
      [/[^\d.]/g, /[^\d,]/g].some((marks) => {
        const amount = (cell: string): number =>
          Number(cell.replace(marks, '').replace(',', '.')) * (/^\s*[-(\u2212]|-\s*$/.test(cell) ? -1 : 1);
        const sum = column.reduce((sum, cell) => sum + amount(cell), 0);
        // Each cell may have been rounded for display.
        return Math.abs(sum - amount(total!)) <= 0.005 * column.length + Math.abs(sum) * 1e-9;
      }) || Number(total) === records.length
    );
  });
}
