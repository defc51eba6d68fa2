import { DeltamarkError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { ReadContext } from '../source.ts';
import { fitsWidth, isFilled, namesKey } from '../table/header.ts';
import type { TableOptions } from '../table/options.ts';
import { SAMPLE_ROWS, sampleRows } from '../table/rows.ts';
import { headerIndex } from '../table/shape.ts';
import type { Dialect } from './cells.ts';
import type { Splitter } from './splitter.ts';

const NAMES = new Map([
  ['comma', ','],
  ['semicolon', ';'],
  ['tab', '\t'],
  ['\\t', '\t'],
  ['bar', '|'],
  ['pipe', '|'],
  ['space', ' '],
]);

/** Text and numbers hold commas far more often than the others, so a comma needs more cells to win. */
const HEAD_START = new Map([
  [',', 0],
  [';', 1.5],
  ['\t', 2.5],
  ['|', 1.25],
]);

export const DETECTED_DELIMITERS: readonly string[] = [...HEAD_START.keys()];

/** These are common in text too, so they are tried only where the others give no table with the key. */
const RARE_DELIMITERS = ['^', '~', '\x01', '\x1f', '¦'];

export function delimiterOf(given: string): string {
  const delimiter = NAMES.get(given.toLowerCase()) ?? given;
  if (/^[^"\r\n\ufeff\p{Surrogate}]$/u.test(delimiter)) return delimiter;
  throw new DeltamarkError('USAGE', `${quote(given)} cannot be a delimiter.`, {
    hint: 'Give one character other than a double quote or a line end, or comma, semicolon, tab, bar or space.',
  });
}

export function delimiterName(delimiter: string): string {
  return [...NAMES].find(([, character]) => character === delimiter)?.[0] ?? delimiter;
}

/** How well a dialect reads the first rows. */
interface Trial {
  dialect: Dialect;
  namesKey: boolean;
  width: number;
  /** The share of rows that are as wide as the header. */
  fit: number;
  /** Whether a space follows each of the header's delimiters. */
  padded: boolean;
}

/** Settles what `options` leave open from the text that `splitter` holds, and drops a first line `sep=;`. */
export function detectDialect(splitter: Splitter, input: string, options: TableOptions, context: ReadContext): Dialect {
  const declared = /^"?sep=([^"\r\n])"?[,;\t]*[\r\n]/iu.exec(splitter.pending.toString('utf8', 0, 256));
  if (declared) splitter.skipTo(splitter.line + 1);
  const given = options.delimiter === undefined ? declared?.[1] : delimiterOf(options.delimiter);
  const text = splitter.pending;
  const quoting = options.quotes === false ? { unquoted: true as const } : {};

  function bestWith(delimiter: string): Trial {
    const attempt = (spaced: boolean): Trial =>
      tryDialect(splitter, { delimiter, ...(spaced && { spaced }), ...quoting }, options, context);
    const plain = attempt(options.spaced === true && delimiter !== ' ');
    if (options.spaced !== undefined || delimiter === ' ') return plain;
    if (!plain.padded && !text.includes(`${delimiter} "`)) return plain;
    const spaced = attempt(true);
    return spaced.fit > plain.fit || (spaced.fit === plain.fit && plain.padded) ? spaced : plain;
  }

  if (given !== undefined) return bestWith(given).dialect;
  const trials = DETECTED_DELIMITERS.filter((delimiter) => text.includes(delimiter)).map(bestWith);
  const [best, second] = trials.filter(({ width }) => width > 1).sort(byMerit);
  if (!trials.some((trial) => trial.namesKey) && (best === undefined || best.fit < 1 || context.key.length > 0)) {
    const rare = RARE_DELIMITERS.filter((delimiter) => text.includes(delimiter)).map(bestWith);
    const fitting = rare.find(
      ({ namesKey, width, fit }) => width > 1 && (context.key.length > 0 ? namesKey : fit === 1),
    );
    if (fitting && options.header !== false) return fitting.dialect;
  }
  const oneColumn = trials.some((trial) => trial.namesKey && trial.width === 1);
  if (best === undefined || (oneColumn && !best.namesKey)) {
    // No row is complete yet, or the table has one column.
    const count = (delimiter: string): number => text.subarray(0, 4096).toString().split(delimiter).length;
    const unfinished = trials.filter(({ width }) => width === 0).map(({ dialect }) => dialect.delimiter);
    return { delimiter: unfinished.sort((a, b) => count(b) - count(a))[0] ?? ',', ...quoting };
  }
  if (second?.fit === 1 && second.namesKey === best.namesKey) {
    const [chosen, other] = [best, second].map(({ dialect }) => delimiterName(dialect.delimiter));
    context.notice({
      code: 'ambiguous-delimiter',
      message: `${input}: read with ${chosen} as the delimiter, although ${other} fits too. --delimiter settles it.`,
    });
  }
  return best.dialect;
}

function tryDialect(splitter: Splitter, dialect: Dialect, options: TableOptions, context: ReadContext): Trial {
  const sample = sampleRows(splitter.peek(dialect, SAMPLE_ROWS), dialect, context.limits.columns);
  const rows = sample.slice(headerIndex(sample, options, context.key));
  const header = rows[0];
  if (header === undefined) return { dialect, namesKey: false, width: 0, fit: 0, padded: false };
  const width = header.cells.length;
  const named = header.cells.findLastIndex(isFilled) + 1;
  const later = header.cells.slice(1).filter((cell) => cell !== '');
  return {
    dialect,
    namesKey: options.header !== false && namesKey(header, context.key),
    width,
    fit: rows.filter((row) => fitsWidth(row, width) || row.cells.length === named).length / rows.length,
    padded: later.length > 0 && later.every((cell) => cell.startsWith(' ')),
  };
}

function byMerit(a: Trial, b: Trial): number {
  const cells = ({ width, dialect }: Trial): number => width + HEAD_START.get(dialect.delimiter)!;
  return Number(b.namesKey) - Number(a.namesKey) || b.fit - a.fit || cells(b) - cells(a);
}
