import { isFilled } from './header.ts';
import type { Row } from './rows.ts';

const LABEL =
  /^(?:(?:grand|overall|report) )?(?:totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal|total g[ée]n[ée]ral|somme|suma|合计|总计|合計|итого) ?(?::|\(\d+[\w ]*\))?$/i;
const OTHER_LABEL = /^(?:sub-?total|average|zwischensumme|sous-total):?$/i;
const CURRENCY = /^[A-Z]{3} | [A-Z]{3}$|[$\xa2-\xa5\u20a0-\u20c0]/g;
const AMOUNT = /^(?:[-+(\u2212]?\s*-?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[-)%]?|-+)$/;

/** The records that stand above a row, or only the nearest of them. */
interface Above {
  rows: readonly Row[];
  areAll: boolean;
}

/**
 * Whether a row sums up the records above it and is not one more of them, such as a company named Total. It holds
 * nothing but amounts, perhaps after a label, and has no key of its own.
 */
export function isTotals({ cells }: Row, keyPositions: readonly number[], above: Above): boolean {
  const first = cells.findIndex(isFilled);
  const label = LABEL.test(cells[first]?.trim() ?? '') ? first : -1;
  const others = [...cells.keys()].filter((position) => position !== label);
  const amounts = others.filter((position) => isFilled(cells[position]));
  if (amounts.some((position) => keyPositions.includes(position) || !isAmount(cells[position]!))) return false;

  const column = (position: number): string[] => above.rows.map((row) => row.cells[position] ?? '');
  const addsUp = (position: number): boolean => isSum(cells[position]!, column(position));
  if (label < 0) return keyPositions.length > 0 && above.areAll && above.rows.length > 1 && amounts.some(addsUp);
  if (!above.areAll) return amounts.length > 0;
  if (above.rows.length === 0) return false;
  return others.some((position) =>
    amounts.includes(position)
      ? addsUp(position) || Number(cells[position]) === above.rows.length
      : column(position).every(isFilled),
  );
}

/** A label of totals or averages, an empty cell, and otherwise amounts. */
export function resemblesTotals({ cells }: Row): boolean {
  const [label = '', ...amounts] = cells.filter(isFilled);
  const isLabel = LABEL.test(label.trim()) || OTHER_LABEL.test(label.trim());
  return isLabel && amounts.length > 0 && amounts.length < cells.length - 1 && amounts.every(isAmount);
}

function isAmount(cell: string): boolean {
  return AMOUNT.test(cell.trim().replace(CURRENCY, '').trim());
}

/** With either decimal mark. Each cell may have been rounded for display. */
function isSum(total: string, column: readonly string[]): boolean {
  return (
    /\d/.test(total) &&
    [/[^\d.]/g, /[^\d,]/g].some((marks) => {
      const amount = (cell: string): number =>
        Number(cell.replace(marks, '').replace(',', '.')) * (/^\s*[-(\u2212]|-\s*$/.test(cell) ? -1 : 1);
      const sum = column.reduce((sum, cell) => sum + amount(cell), 0);
      return Math.abs(sum - amount(total)) <= 0.005 * column.length + Math.abs(sum) * 1e-9;
    })
  );
}
