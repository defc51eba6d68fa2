// Each function writes the delimited row [from, end) at `to`, and returns where it stopped, or 0 to leave it to the parser.

import { copy, plainLength, QUOTE } from '../common/bytes';
import { copyPlainCell, find, splitCells } from '../common/cells';
import { CLOSING, cells, columns, delimiter, keyColumns, keyParts, OPENINGS, writePiece } from './form';

/** Copies a row in which every quote opens a cell, closes one or is doubled inside one, as strict readers demand. */
export function copyStrictRow(from: usize, end: usize, to: usize, separator: u8): usize {
  for (let at = inline.always(find(from, end, QUOTE)); at < end; at = find(at, end, QUOTE)) {
    if (at > from && load<u8>(at - 1) !== separator) return 0;
    do {
      at = find(at + 1, end, QUOTE) + 1;
    } while (at < end && load<u8>(at) === QUOTE);
    if (at > end || (at < end && load<u8>(at) !== separator)) return 0;
  }
  return inline.always(copy(from, end, to));
}

export function rowAsJson(from: usize, end: usize, to: usize): usize {
  for (let column: usize = 0; column < columns; column++, from++) {
    if (from > end) return 0;
    to = inline.always(writePiece(OPENINGS + column, to));
    const quoted = from < end && load<u8>(from) === QUOTE;
    const stop = quoted ? QUOTE : delimiter;
    for (from += quoted ? 1 : 0; from < end; ) {
      const bytes = v128.load(from);
      const length = min<usize>(inline.always(plainLength(bytes, stop)), end - from);
      v128.store(to, bytes);
      from += length;
      to += length;
      if (length === 16 || from === end) continue;
      const byte = load<u8>(from);
      if (byte === stop) {
        if (!quoted || from + 1 === end || load<u8>(from + 1) !== QUOTE) break;
        from++;
      }
      from++;
      to = writePiece(byte, to);
    }
    if (quoted && (++from > end || (from < end && load<u8>(from) !== delimiter))) return 0;
  }
  return from <= end ? 0 : writePiece(CLOSING, to);
}

export function rowKeyAsJson(from: usize, end: usize, to: usize): usize {
  if (keyParts === 0 || !splitCells(from, end, delimiter, columns, cells)) return 0;
  for (let part: usize = 0; part < keyParts; part++) {
    to = copyPlainCell(cells + 4 * <usize>load<u32>(keyColumns + 4 * part), writePiece(OPENINGS + columns + part, to));
    if (to === 0) return 0;
  }
  return writePiece(CLOSING, to);
}
