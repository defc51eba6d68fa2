import { delimitedCodec } from '../delimited/codec.ts';
import { findSwallowedRows } from '../delimited/swallowed-rows.ts';
import type { Codec, RawBatch } from '../source.ts';
import { cutOffCodec } from './cut-off.ts';
import { footerLength, MOST_FOOTER_ROWS } from './footer.ts';
import { footerNotices } from './footer-notices.ts';
import { copyRows, NO_ROWS, parseRow, type Row, type Rows, rowBytes, sliceRows } from './rows.ts';
import { type Shape, shapeOf, type Table } from './shape.ts';
import { StrayRows } from './stray-rows.ts';

/** A table of up to this many rows is held back whole, so that a totals row can be checked against its records. */
const CHECKED_ROWS = 2000;
const MOST_HELD_BYTES = 256 * 1024;

/**
 * Turns a table's rows into its records: all but the header, what stands above it, repeats of it and a footer.
 * `describe` gives the table once its first rows have been read; `started` learns its first line.
 */
export async function* tableBatches(
  source: AsyncIterable<Rows>,
  describe: () => Table,
  started: (line: number) => void,
): AsyncGenerator<RawBatch> {
  let body: Body | undefined;
  for await (const rows of source) {
    const first = body === undefined;
    body ??= new Body(rows, describe(), started);
    yield* body.add(first ? sliceRows(rows, body.shape.firstRecord) : rows);
  }
  body ??= new Body(NO_ROWS, describe(), started);
  yield* body.end();
}

class Body {
  readonly shape: Shape;
  readonly #table: Table;
  readonly #codec: Codec;
  readonly #width: number;
  readonly #strays: StrayRows;
  /** The latest rows, which may turn out to be the footer. */
  #held: Rows = NO_ROWS;
  #records = 0;
  #swallowingLine = 0;

  constructor(rows: Rows, table: Table, started: (line: number) => void) {
    this.shape = shapeOf(rows, table);
    const { layout, startLine } = this.shape;
    this.#table = table;
    this.#codec = delimitedCodec(layout);
    this.#width = layout.columns.length + (layout.blank?.length ?? 0);
    this.#strays = new StrayRows(rows, this.shape, table);
    started(startLine);
  }

  *add(all: Rows): Generator<RawBatch> {
    const rows = this.#strays.without(all);
    if (rows.count === 0) return;
    const toHold = this.#rowsToHold(rows);
    const fresh = Math.min(toHold, rows.count);
    const due = this.#held.count - (toHold - fresh);
    const held = copyRows([sliceRows(this.#held, due), sliceRows(rows, rows.count - fresh)]);
    yield* this.#batch(sliceRows(this.#held, 0, due));
    yield* this.#batch(sliceRows(rows, 0, rows.count - fresh));
    this.#held = held;
  }

  *end(): Generator<RawBatch> {
    const records = sliceRows(this.#held, 0, Math.max(0, this.#held.count - this.#footerLength()));
    const { input, context } = this.#table;
    for (let row = records.count; row < this.#held.count; row++) {
      const bytes = rowBytes(this.#held, row);
      context.passedOver?.({
        input,
        line: this.#held.lines[row]!,
        codec: this.#codec,
        bytes,
        start: 0,
        end: bytes.length,
      });
    }
    const last = records.count - 1;
    const cutOff = last >= 0 && records.unterminated && this.#isShort(this.#parse(last));
    yield* this.#batch(cutOff ? sliceRows(records, 0, last) : records);
    if (cutOff) yield* this.#batch(sliceRows(records, last), cutOffCodec(this.#codec));
    if (this.#records === 0) yield { ...NO_ROWS, input: this.#table.input, codec: this.#codec };
    this.#strays.report();
  }

  /** How many of the held rows and `rows`, counted from the end, are to wait. */
  #rowsToHold(rows: Rows): number {
    const waiting = this.#held.count + rows.count;
    const { footerRows } = this.#table.options;
    if (footerRows !== undefined) return Math.min(waiting, Math.max(footerRows, 1));
    const most = this.#records === 0 && waiting <= CHECKED_ROWS ? waiting : Math.min(waiting, MOST_FOOTER_ROWS + 2);
    let count = 0;
    for (let size = 0; count < most && size < MOST_HELD_BYTES; count++) {
      size += (count < rows.count ? rowBytes(rows, rows.count - 1 - count) : rowBytes(this.#held, waiting - 1 - count))
        .length;
    }
    return count;
  }

  #footerLength(): number {
    const { input, context, options } = this.#table;
    if (options.footerRows !== undefined) return options.footerRows;
    const { count, unterminated = false } = this.#held;
    const { header, keyPositions } = this.shape;
    const above = this.#records;
    const rows = Array.from({ length: count }, (_, index) => this.#parse(index));
    const tail = { rows, above, header: above === 0 ? header : undefined, width: this.#width };
    const length = footerLength({ ...tail, keyPositions, unterminated });
    for (const notice of footerNotices(input, { rows, above }, length)) context.notice(notice);
    return length;
  }

  *#batch(rows: Rows, codec: Codec = this.#codec): Generator<RawBatch> {
    const { bytes, count, spans, lines } = rows;
    if (count === 0) return;
    this.#records += count;
    this.#noticeSwallowedRows(rows);
    yield { input: this.#table.input, codec, bytes, count, spans, lines };
  }

  #noticeSwallowedRows(rows: Rows): void {
    const { input, context, dialect, options } = this.#table;
    if (this.#swallowingLine > 0 || options.quotes !== undefined) return;
    this.#swallowingLine = findSwallowedRows(rows, dialect.delimiter, this.#width);
    if (this.#swallowingLine === 0) return;
    context.notice({
      code: 'rows-in-cell',
      message:
        `${input}, line ${this.#swallowingLine}: a quoted cell runs over lines that look like rows of their own. ` +
        'Set "quotes" in a --profile to false if this file never quotes cells, or to true if that is one cell.',
    });
  }

  #parse(index: number): Row {
    return parseRow(this.#held, index, this.#table.dialect, this.#table.context.limits.columns);
  }

  #isShort({ cells }: Row): boolean {
    return cells.length > 0 && cells.length < this.shape.layout.columns.length;
  }
}
