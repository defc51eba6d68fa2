import type { RawRecord } from '../formats/source.ts';
import type { ByteSink } from './byte-sink.ts';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;

/** What JSON writes for each byte up to the backslash. */
const ESCAPES = Array.from({ length: BACKSLASH + 1 }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);

/** What stands before each value of an object of strings: `{"a":"`, then `","b":"`. */
function openingsOf(names: readonly string[]): Buffer[] {
  return names.map((name, at) => Buffer.from(`${at === 0 ? '{' : '",'}${JSON.stringify(name)}:"`));
}

const CLOSING = Buffer.from('"}');

/**
 * Writes the rows of one delimited layout as JSON, from bytes to bytes. That takes less than half the time of parsing
 * and stringifying them. A method that returns false has written nothing, and leaves the row to the codec.
 */
export class RowJson {
  readonly #delimiter: number;
  readonly #openings: Buffer[];
  readonly #keyOpenings: Buffer[];
  readonly #keyColumns: number[];
  readonly #overhead: number;

  constructor(columns: readonly string[], delimiter: number, key: readonly string[]) {
    this.#delimiter = delimiter;
    this.#openings = openingsOf(columns);
    this.#keyOpenings = openingsOf(key);
    this.#keyColumns = key.map((field) => columns.indexOf(field));
    this.#overhead = [...this.#openings, ...this.#keyOpenings, CLOSING].reduce((sum, { length }) => sum + length, 0);
  }

  writeRecord({ bytes: row, start, end }: RawRecord, sink: ByteSink): boolean {
    // An escape takes at most six bytes.
    sink.reserve(this.#overhead + 6 * (end - start));
    const { bytes } = sink;
    const delimiter = this.#delimiter;
    let at = sink.at;
    let read = start;
    for (const opening of this.#openings) {
      if (read > end) return false;
      for (let index = 0; index < opening.length; index++) bytes[at++] = opening[index]!;
      const quoted = read < end && row[read] === QUOTE;
      const stop = quoted ? QUOTE : delimiter;
      for (read += quoted ? 1 : 0; read < end; read++) {
        const byte = row[read]!;
        if (byte === stop) {
          if (!quoted || read + 1 === end || row[read + 1] !== QUOTE) break;
          read++;
        }
        if (byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH) bytes[at++] = byte;
        else for (const part of ESCAPES[byte]!) bytes[at++] = part;
      }
      if (quoted && (++read > end || (read < end && row[read] !== delimiter))) return false;
      read++;
    }
    if (read <= end) return false;
    sink.at = at;
    sink.piece(CLOSING);
    return true;
  }

  /** Takes only key cells that no rule of comparison or of JSON could alter, with no quote before them. */
  writeKey({ bytes: row, start, end }: RawRecord, sink: ByteSink): boolean {
    sink.reserve(this.#overhead + this.#keyColumns.length * (end - start));
    const { bytes } = sink;
    const delimiter = this.#delimiter;
    let at = sink.at;
    for (let part = 0; part < this.#keyColumns.length; part++) {
      let read = start;
      let column = this.#keyColumns[part]!;
      for (; column > 0 && read < end && row[read] !== QUOTE; read++) if (row[read] === delimiter) column--;
      if (column !== 0 || row[read] === SPACE) return false;
      const opening = this.#keyOpenings[part]!;
      for (let index = 0; index < opening.length; index++) bytes[at++] = opening[index]!;
      for (; read < end && row[read] !== delimiter; read++) {
        const byte = row[read]!;
        if (byte < SPACE || byte > 0x7e || byte === QUOTE || byte === BACKSLASH) return false;
        bytes[at++] = byte;
      }
      if (bytes[at - 1] === SPACE) return false;
    }
    sink.at = at;
    sink.piece(CLOSING);
    return true;
  }
}
