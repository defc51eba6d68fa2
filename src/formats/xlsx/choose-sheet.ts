import { DeltamarkError } from '../../core/errors.ts';
import { columnIndex } from '../../core/path.ts';
import { didYouMean, listOf, quote } from '../../core/text.ts';
import type { ReadContext } from '../source.ts';
import { namesKey } from '../table/header.ts';
import type { TableOptions } from '../table/options.ts';
import { type Row, SAMPLE_ROWS } from '../table/rows.ts';
import { padded, SheetReader } from './sheet.ts';
import type { Sheet, Workbook } from './workbook.ts';

/** The sheet that was asked for; else the first visible one that names the key, or failing that holds a table. */
export async function chooseSheet(workbook: Workbook, options: TableOptions, context: ReadContext): Promise<Sheet> {
  const { input } = workbook.parts.archive;
  if (options.sheet !== undefined) return namedSheet(workbook, options.sheet);
  const visible = workbook.sheets.filter(({ hidden }) => !hidden);
  if (visible.length <= 1) return visible[0] ?? workbook.sheets[0]!;

  const keyed: Sheet[] = [];
  const tables: Sheet[] = [];
  const filled: Sheet[] = [];
  for (const sheet of visible) {
    const rows = await firstRows(workbook, sheet);
    if (options.header !== false && rows.some((row) => namesKey(row, context.key))) keyed.push(sheet);
    if (rows.length > 1 && rows.some(({ cells }) => cells.length > 1)) tables.push(sheet);
    if (rows.length > 0) filled.push(sheet);
  }
  const [chosen = visible[0]!, ...rivals] = [keyed, tables, filled].find((sheets) => sheets.length > 0) ?? [];
  const passedOver = rivals.length > 0 ? rivals : filled.slice(0, Math.max(0, filled.indexOf(chosen)));
  if (passedOver.length > 0) {
    context.notice({
      code: 'sheet-chosen',
      message: `${input}: read the sheet ${quote(chosen.name)}, not ${namesOf(passedOver, 'or')}. --sheet settles it.`,
    });
  }
  return chosen;
}

function namesOf(sheets: readonly Sheet[], conjunction: string): string {
  return listOf(
    sheets.map(({ name }) => quote(name)),
    conjunction,
  );
}

function namedSheet({ sheets, parts }: Workbook, wanted: string | number): Sheet {
  const names = sheets.map(({ name }) => name);
  const byName = sheets[columnIndex(names, String(wanted))];
  const byPosition = /^\d+$/.test(String(wanted)) ? sheets[Number(wanted) - 1] : undefined;
  const sheet = byName ?? byPosition;
  if (sheet) return sheet;
  const { input } = parts.archive;
  throw new DeltamarkError(
    'BAD_INPUT',
    `${input} has no sheet ${quote(String(wanted))}, only ${namesOf(sheets, 'and')}.`,
    {
      hint: `${didYouMean(String(wanted), names)}Give --sheet one of those names, or a position from 1.`,
      details: { input, sheets: names },
    },
  );
}

async function firstRows(workbook: Workbook, sheet: Sheet): Promise<Row[]> {
  const first: Row[] = [];
  for await (const rows of new SheetReader(workbook, sheet).rows()) {
    first.push(...rows.slice(0, SAMPLE_ROWS - first.length).map((row) => padded(row, row.cells.length)));
    if (first.length === SAMPLE_ROWS) break;
  }
  return first;
}
