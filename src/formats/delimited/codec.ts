import { formatCount, plural } from '../../core/text.ts';
import type { Fields } from '../../core/value.ts';
import { type Codec, MalformedRecord } from '../source.ts';
import { BROKEN_QUOTE, type DelimitedLayout, splitCells } from './cells.ts';

const BACKSLASH_HINT = 'Export it with a quote inside a cell written twice (""), not after a backslash.';

export function delimitedCodec(layout: DelimitedLayout): Codec {
  const { columns, blank = [] } = layout;
  const width = columns.length + blank.length;
  const blanks = new Set(blank);
  const positions = Array.from({ length: width }, (_, position) => position).filter((at) => !blanks.has(at));
  // Copies of one object share its shape, and already own a field named `__proto__`.
  const template: Fields = Object.fromEntries(columns.map((name) => [name, '']));
  const cells: string[] = [];

  /** Only the first cell stands before the damage for sure, and only if no second row can hide behind it. */
  function salvage(row: string, count: number): Fields {
    if (positions[0] !== 0 || count < 2 || count >= 2 * width - 1 + (width < 3 ? 1 : 0) || /[\r\n]/.test(row))
      return {};
    return Object.fromEntries([[columns[0], cells[0]]]);
  }

  function parse(bytes: Buffer, start: number, end: number): Fields {
    const row = bytes.toString('utf8', start, end);
    const count = splitCells(row, layout, cells, width);
    if (count === BROKEN_QUOTE) throw brokenQuote(row);
    if (count !== width) throw ragged(row, count, width, salvage(row, count));
    for (const position of blank) {
      if (cells[position]!.trim() === '') continue;
      throw new MalformedRecord(
        `cell ${position + 1} holds a value, but its column has no name`,
        'Name the column in the header, or empty the cell.',
        salvage(row, count),
      );
    }
    const fields = { ...template };
    for (let column = 0; column < columns.length; column++) fields[columns[column]!] = cells[positions[column]!]!;
    return fields;
  }

  return { layout, model: 'table', columns, parse };
}

export function brokenQuote(row = ''): MalformedRecord {
  return new MalformedRecord(
    'a cell starts with a quote that does not close at its end',
    row.includes('\\"')
      ? BACKSLASH_HINT
      : 'Write a quote inside a quoted cell twice (""). If this file never quotes cells, set "quotes": false in a --profile.',
  );
}

function ragged(row: string, count: number, width: number, salvaged: Fields): MalformedRecord {
  const reason = `the row has ${plural(count, 'cell')}, but the header has ${formatCount(width)}`;
  return new MalformedRecord(reason, raggedHint(row, count, width), salvaged);
}

function raggedHint(row: string, count: number, width: number): string {
  if (row.includes('\\"')) return BACKSLASH_HINT;
  if (count > width) {
    return (
      'Put quotes around a cell that holds the delimiter, or name the right one with --delimiter. ' +
      'If the table starts further down, set "startLine" in a --profile.'
    );
  }
  return (
    'Give the row a cell for every column, and put quotes around a cell that holds a line break. ' +
    'If it is part of a footer, set "footerRows" in a --profile to the number of its rows.'
  );
}
