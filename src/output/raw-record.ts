import type { ModelledRecord } from '../core/value.ts';
import type { RawRecord } from '../formats/source.ts';

const QUOTE = 0x22;

export function parseRaw({ codec, bytes, start, end }: RawRecord): ModelledRecord {
  return { fields: codec.parse(bytes, start, end), model: codec.model };
}

/** Whether every quote in a row opens a cell, closes one or is doubled inside one, as strict readers demand. */
export function isStrictlyQuoted({ bytes, start, end }: RawRecord, delimiter: number): boolean {
  for (let at = start; at < end; at++) {
    if (bytes[at] !== QUOTE) continue;
    if (at > start && bytes[at - 1] !== delimiter) return false;
    do {
      at++;
      while (at < end && bytes[at] !== QUOTE) at++;
      at++;
    } while (at < end && bytes[at] === QUOTE);
    if (at > end || (at < end && bytes[at] !== delimiter)) return false;
  }
  return true;
}
