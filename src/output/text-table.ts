import { escapeControls, formatCount } from '../core/text.ts';
import { painter } from './paint.ts';
import { clip, fitWidths, padding, widthOf } from './width.ts';

export const GAP = '  ';

/** Aligned columns, without a final line end. Numbers stand to the right; with a `width`, long texts are cut short. */
export function textTable(
  headings: readonly string[],
  rows: readonly (readonly (string | number)[])[],
  { color = false, width = Number.POSITIVE_INFINITY }: { color?: boolean; width?: number | undefined } = {},
): string {
  const lines = [headings, ...rows].map((row) =>
    row.map((cell) => (typeof cell === 'number' ? formatCount(cell) : escapeControls(cell))),
  );
  const isNumeric = headings.map((_, column) => rows.some((row) => typeof row[column] === 'number'));
  const needed = headings.map((_, column) =>
    lines.reduce((most, line) => Math.max(most, widthOf(line[column] ?? '')), 0),
  );
  const widths = fitWidths(needed, width - GAP.length * (headings.length - 1));
  const align = (cell: string, column: number): string => {
    if (isNumeric[column]) return padding(cell, needed[column]!) + cell;
    const shown = clip(cell, widths[column]!);
    return shown + padding(shown, widths[column]!);
  };
  const [heading, ...body] = lines.map((line) => line.map(align).join(GAP).trimEnd());
  return [painter(color).bold(heading!), ...body].join('\n');
}
