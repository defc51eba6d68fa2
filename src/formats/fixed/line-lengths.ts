import { isAscii } from 'node:buffer';
import { plural } from '../../core/text.ts';
import type { ReadContext } from '../source.ts';
import type { TableOptions } from '../table/options.ts';
import { badLine, type Rows, rowBytes } from '../table/rows.ts';
import { isContinuation } from './lines.ts';

/**
 * Watches a file whose lines are of one length for those that are not: their fields would be cut in the wrong places.
 * A file whose lines have lost their padding gives it nothing to go by.
 */
export class LineLengths {
  readonly #input: string;
  readonly #options: TableOptions;
  /** The length of at least two thirds of the first ASCII lines. */
  readonly #usual: number | undefined;
  #uneven = 0;
  #firstUneven = 0;
  #short = 0;

  constructor(first: Rows, input: string, options: TableOptions) {
    this.#input = input;
    this.#options = options;
    const lengths = Array.from({ length: Math.min(first.count, 200) }, (_, row) => rowBytes(first, row))
      .filter((line) => isAscii(line))
      .map((line) => line.length)
      .sort((a, b) => a - b);
    const median = lengths[lengths.length >> 1];
    const share = lengths.filter((length) => length === median).length;
    this.#usual = share >= 2 && 3 * share >= 2 * lengths.length ? median : undefined;
  }

  /** Checks the next lines, and says whether the last of them was cut off. */
  check(rows: Rows): boolean {
    const usual = this.#usual;
    if (usual === undefined) return false;
    const { bytes, count, spans, lines } = rows;
    const words = isAscii(bytes) ? undefined : new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let row = 0; row < count; row++) {
      const size = spans[2 * row + 1]! - spans[2 * row]!;
      const inBytes = words === undefined || this.#options.positions === 'bytes';
      const length: number = inBytes ? size : size - continuations(words, spans[2 * row]!, spans[2 * row + 1]!);
      if (length === usual) continue;
      if (size === usual && this.#options.positions === undefined) throw this.#paddedByBytes(lines[row]!);
      if (length < usual && rows.unterminated && row === count - 1 && this.#short === 0) return true;
      if (length < usual) this.#short++;
      else if (length - paddingBefore(bytes, spans[2 * row + 1]!) <= usual) continue;
      this.#uneven++;
      this.#firstUneven ||= lines[row]!;
    }
    return false;
  }

  report(context: ReadContext): void {
    if (this.#uneven === 0) return;
    context.notice({
      code: 'uneven-lines',
      message:
        `${this.#input}: lines are ${this.#usual} long, but for ${plural(this.#uneven, 'line')} from line ` +
        `${this.#firstUneven} on, whose fields may be out of place. If that is a title, set "startLine" in the profile.`,
    });
  }

  #paddedByBytes(line: number): Error {
    return badLine(
      this.#input,
      line,
      'the line is as long as the others in bytes, but not in characters',
      'Say what the positions count: set "positions" in the profile to "bytes" or to "characters".',
    );
  }
}

/** No line is blank, so this stays within one. */
function paddingBefore(bytes: Buffer, end: number): number {
  let start = end;
  while (bytes[start - 1] === 0x20 || bytes[start - 1] === 0x09) start--;
  return end - start;
}

/** Counts the bytes that start no character, four at a time. */
function continuations(words: DataView, start: number, end: number): number {
  let count = 0;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = words.getInt32(at, true);
    const marks = word & ~(word << 1) & 0x80808080;
    if (marks !== 0) count += Math.imul(marks >>> 7, 0x01010101) >>> 24;
  }
  for (; at < end; at++) if (isContinuation(words.getUint8(at))) count++;
  return count;
}
