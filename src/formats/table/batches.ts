import { plural } from '../../core/text.ts';
import { delimitedCodec } from '../delimited/codec.ts';
import type { Codec, RawBatch } from '../source.ts';
import { cutOffCodec } from './cut-off.ts';
import { copyRow, NO_ROWS, parseRow, type Row, type Rows, rowBytes, sampleRows, sliceRows } from './rows.ts';
import { excerpt, type Shape, shapeOf, type Table } from './shape.ts';
import { looksLikeTotals, sumsUp } from './totals.ts';

/** The most records of a table whose totals row is checked against them. */
const CHECKED_RECORDS = 2000;

/**
 * Turns a table's rows into its records: all but the header, what stands above it, repeats of it and a totals row.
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
  /** Files that were joined end to end repeat their header. In a single column it could be a value. */
  readonly #header: Buffer | undefined;
  #repeatedHeaders = 0;
  #firstRepeat = 0;
  /** A row that is no record if it turns out to be the last. */
  #held: Rows | undefined;
  #records = 0;

  constructor(rows: Rows, table: Table, started: (line: number) => void) {
    this.shape = shapeOf(rows, table);
    this.#table = table;
    this.#codec = delimitedCodec(this.shape.layout);
    const { firstRecord, layout, startLine } = this.shape;
    if (firstRecord > 0 && layout.columns.length > 1) this.#header = Buffer.from(rowBytes(rows, firstRecord - 1));
    started(startLine);
  }

  *add(all: Rows): Generator<RawBatch> {
    const rows = this.#withoutHeaders(all);
    if (rows.count === 0) return;
    if (this.#held) yield this.#batch(this.#held);
    const last = rows.count - 1;
    this.#held = this.#mayBeTotals(rows) ? copyRow(rows, last) : undefined;
    const cutOff = !this.#held && rows.unterminated && this.#isShort(this.#parse(rows, last));
    const whole = this.#held || cutOff ? sliceRows(rows, 0, last) : rows;
    if (whole.count > 0) yield this.#batch(whole);
    if (cutOff) yield { ...this.#batch(sliceRows(rows, last)), codec: cutOffCodec(this.#codec) };
  }

  *end(): Generator<RawBatch> {
    const { input, context, options } = this.#table;
    if (this.#records === 0) yield this.#batch(NO_ROWS);
    if (this.#repeatedHeaders > 0) {
      context.notice({
        code: 'repeated-header',
        message: `${input}: skipped ${plural(this.#repeatedHeaders, 'repeat')} of the header, from line ${this.#firstRepeat} on.`,
      });
    }
    if (this.#held && options.totalsRow === undefined) {
      const row = this.#parse(this.#held, 0);
      context.notice({
        code: 'totals-row',
        message:
          `${input}, line ${row.line}: skipped the last row, ${excerpt(row)}, as a totals row. ` +
          'Set "totalsRow" in a --profile to true to confirm that, or to false if it is a record.',
      });
    }
  }

  #batch({ bytes, count, spans, lines }: Rows): RawBatch {
    this.#records += count;
    return { input: this.#table.input, codec: this.#codec, bytes, count, spans, lines };
  }

  #parse(rows: Rows, index: number): Row {
    return parseRow(rows, index, this.#table.dialect, this.#table.context.limits.columns);
  }

  #isShort({ cells }: Row): boolean {
    return cells.length > 0 && cells.length < this.shape.layout.columns.length;
  }

  #mayBeTotals(rows: Rows): boolean {
    const { options, dialect, context } = this.#table;
    if (options.totalsRow !== undefined) return options.totalsRow;
    const last = this.#parse(rows, rows.count - 1);
    if (!looksLikeTotals(last, this.shape.keyPositions)) return false;
    if (this.#records > 0 || rows.count > CHECKED_RECORDS) return true;
    return sumsUp(last, sampleRows(rows, dialect, context.limits.columns, rows.count - 1));
  }

  #withoutHeaders(rows: Rows): Rows {
    const header = this.#header;
    if (header === undefined) return rows;
    const { bytes, count, spans, lines } = rows;
    let kept = 0;
    for (let row = 0; row < count; row++) {
      const start = spans[2 * row]!;
      const end = spans[2 * row + 1]!;
      if (end - start === header.length && startsWith(bytes, start, header)) {
        this.#repeatedHeaders++;
        this.#firstRepeat ||= lines[row]!;
      } else if (kept++ !== row) {
        spans.copyWithin(2 * kept - 2, 2 * row, 2 * row + 2);
        lines[kept - 1] = lines[row]!;
      }
    }
    return kept === count ? rows : sliceRows(rows, 0, kept);
  }
}

function startsWith(bytes: Buffer, start: number, prefix: Buffer): boolean {
  let at = 0;
  while (at < prefix.length && bytes[start + at] === prefix[at]) at++;
  return at === prefix.length;
}
