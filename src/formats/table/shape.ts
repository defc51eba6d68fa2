import { columnIndex } from '../../core/path.ts';
import { listOf, plural, quote } from '../../core/text.ts';
import type { DelimitedLayout, Dialect } from '../delimited/cells.ts';
import { brokenQuote } from '../delimited/codec.ts';
import type { ReadContext } from '../source.ts';
import { type Columns, nameColumns, numberedColumns } from './columns.ts';
import { findHeader, usualWidth } from './header.ts';
import type { TableOptions } from './options.ts';
import { badLine, type Row, type Rows, sampleRows, tooManyColumns } from './rows.ts';

/** A table that is being read. */
export interface Table {
  input: string;
  dialect: Dialect;
  options: TableOptions;
  context: ReadContext;
}

/** What a table's first rows say about it. */
export interface Shape {
  layout: DelimitedLayout;
  header: Row | undefined;
  /** The index of the first record among those rows. */
  firstRecord: number;
  startLine: number;
  /** The key's cells. */
  keyPositions: number[];
}

export function headerIndex(sample: readonly Row[], options: TableOptions, key: readonly string[]): number {
  return options.header === false || options.startLine !== undefined ? 0 : findHeader(sample, key);
}

export function shapeOf(rows: Rows, table: Table): Shape {
  const { input, dialect, options, context } = table;
  const sample = sampleRows(rows, dialect, context.limits.columns);
  const start = headerIndex(sample, options, context.key);
  const first = sample[start];
  if (first === undefined) {
    return {
      layout: { kind: 'delimited', columns: [], ...dialect },
      header: undefined,
      firstRecord: 0,
      startLine: 1,
      keyPositions: [],
    };
  }
  const headed = options.header !== false;
  if (first.cells.length === 0) {
    const { message, hint } = brokenQuote();
    throw badLine(input, first.line, message, hint);
  }
  const { columns, blank, repeated } = headed ? nameColumns(first, sample.slice(start + 1)) : withoutHeader(sample);
  const width = columns.length + blank.length;
  if (width > context.limits.columns) throw tooManyColumns(input, first.line, context.limits.columns);

  if (start > 0) noticePreamble(table, sample.slice(0, start), first.line);
  if (repeated.length > 0) noticeRepeated(table, repeated);
  const blanks = new Set(blank);
  const positions = Array.from({ length: width }, (_, position) => position).filter((at) => !blanks.has(at));
  return {
    layout: { kind: 'delimited', columns, ...dialect, ...(blank.length > 0 && { blank }) },
    header: headed ? first : undefined,
    firstRecord: headed ? start + 1 : 0,
    startLine: first.line,
    keyPositions: context.key.flatMap((name) => positions[columnIndex(columns, name)] ?? []),
  };
}

function withoutHeader(sample: readonly Row[]): Columns {
  // Of two widths that are as common, the first row's counts.
  return { columns: numberedColumns(usualWidth(sample.toReversed())), blank: [], repeated: [] };
}

export function excerpt(row: Row): string {
  return quote(row.cells.join(' ').replace(/\s+/g, ' ').trim(), 40);
}

function noticePreamble({ input, context }: Table, skipped: readonly Row[], headerLine: number): void {
  context.notice({
    code: 'rows-above-header',
    message:
      `${input}: the header is on line ${headerLine}; skipped ${plural(skipped.length, 'row')} above it, starting with ` +
      `${excerpt(skipped[0]!)}. Set "startLine" in a --profile to say where the table starts.`,
  });
}

function noticeRepeated({ input, context }: Table, repeated: Columns['repeated']): void {
  const shown = repeated.map(({ name, as }) => `${quote(name)} as ${quote(as)}`);
  context.notice({
    code: 'duplicate-columns',
    message:
      `${input}: the header repeats names, so later columns are numbered: ${listOf(shown)}. ` +
      'They match by their order; give them names of their own to be safe from reordering.',
  });
}
