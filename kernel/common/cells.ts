// Finds the cells of a delimited record without decoding them. Reads and writes up to 31 bytes past a range.
import { BACKSLASH, copy, QUOTE, SPACE, sameBytes } from './bytes';

const HAS_QUOTE: i32 = -1;

/** The first `byte` in [at, end), or `end`. */
export function find(at: usize, end: usize, byte: u8): usize {
  const wanted = i8x16.splat(byte);
  for (; at < end; at += 16) {
    const found = i8x16.bitmask(i8x16.eq(v128.load(at), wanted));
    if (found !== 0) return min<usize>(at + ctz<i32>(found), end);
  }
  return end;
}

/**
 * Writes where each cell starts to `cells`, and then where one more would. False if the record has not exactly
 * `columns` cells or its quoting is irregular: such a record is left to the parser.
 */
export function splitCells(at: usize, end: usize, delimiter: u8, columns: usize, cells: usize): bool {
  const count = splitUnquoted(at, end, delimiter, columns, cells);
  return count === HAS_QUOTE ? splitQuoted(at, end, delimiter, columns, cells) : <usize>count === columns;
}

/** A bit for each of 32 bytes that is `byte`. */
function bitsOf(at: usize, byte: u8): u32 {
  const wanted = i8x16.splat(byte);
  return i8x16.bitmask(i8x16.eq(v128.load(at), wanted)) | (i8x16.bitmask(i8x16.eq(v128.load(at, 16), wanted)) << 16);
}

/** Returns the number of cells, or 0 if there are too many, or `HAS_QUOTE`. */
function splitUnquoted(from: usize, end: usize, delimiter: u8, columns: usize, cells: usize): i32 {
  let count: usize = 1;
  store<u32>(cells, from);
  for (let at = from; at < end; at += 32) {
    const inRecord: u32 = end - at < 32 ? (1 << (<u32>(end - at))) - 1 : -1;
    if ((inline.always(bitsOf(at, QUOTE)) & inRecord) !== 0) return HAS_QUOTE;
    let bits = inline.always(bitsOf(at, delimiter)) & inRecord;
    if (count + popcnt(bits) > columns) return 0;
    for (; bits !== 0; bits &= bits - 1) store<u32>(cells + 4 * count++, at + ctz(bits) + 1);
  }
  store<u32>(cells + 4 * count, end + 1);
  return <i32>count;
}

function splitQuoted(at: usize, end: usize, delimiter: u8, columns: usize, cells: usize): bool {
  for (let cell: usize = 0; cell < columns; cell++) {
    if (at > end) return false;
    store<u32>(cells + cell * 4, at);
    if (at < end && load<u8>(at) === QUOTE) {
      do {
        at = find(at + 1, end, QUOTE) + 1;
        if (at > end) return false;
      } while (at < end && load<u8>(at) === QUOTE);
      if (at < end && load<u8>(at) !== delimiter) return false;
    } else {
      at = find(at, end, delimiter);
    }
    at++;
  }
  store<u32>(cells + columns * 4, at);
  return at > end;
}

/** Copies the cells that `picked` lists to `out`, with `delimiter` between them. Returns the length. */
export function joinCells(cells: usize, picked: usize, count: usize, delimiter: u8, out: usize): usize {
  let to = out;
  for (let i: usize = 0; i < count; i++) {
    const cell = cells + <usize>load<u32>(picked + i * 4) * 4;
    to = inline.always(copy(load<u32>(cell), inline.always(endOf(cell)), to));
    store<u8>(to++, delimiter);
  }
  return to - 1 - out;
}

/** Writes the encoded key that the cells in `picked` make, and returns its length. 0 if a part is not plain, or all are empty. */
export function encodePlainKey(cells: usize, picked: usize, count: usize, out: usize): usize {
  let to = out;
  for (let i: usize = 0; i < count; i++) {
    to = inline.always(copyPlainCell(cells + <usize>load<u32>(picked + i * 4) * 4, to));
    if (to === 0) return 0;
    store<u8>(to++, 0xff);
  }
  return to - out === count ? 0 : to - 1 - out;
}

/**
 * Copies a cell's text, and returns where it ends. Returns 0 unless it is printable ASCII without quotes, backslashes or
 * surrounding space, which neither a rule of comparison nor JSON alters.
 */
export function copyPlainCell(cell: usize, to: usize): usize {
  let from: usize = load<u32>(cell);
  let end = inline.always(endOf(cell));
  if (from < end && load<u8>(from) === QUOTE) {
    from++;
    end--;
  }
  if (from < end && (load<u8>(from) === SPACE || load<u8>(end - 1) === SPACE)) return 0;
  for (; from < end; from++) {
    const byte = load<u8>(from);
    if (byte < SPACE || byte > 0x7e || byte === QUOTE || byte === BACKSLASH) return 0;
    store<u8>(to++, byte);
  }
  return to;
}

/** Where the cell that `cell` points at ends. */
function endOf(cell: usize): usize {
  return <usize>load<u32>(cell, 4) - 1;
}

export function sameCell(one: usize, other: usize): bool {
  return inline.always(sameBytes(load<u32>(one), endOf(one), load<u32>(other), endOf(other)));
}

/** Writes a cell's text without its quoting, and returns where that ends. */
export function unquote(cell: usize, out: usize): usize {
  let from: usize = load<u32>(cell);
  const end = inline.always(endOf(cell));
  if (from === end || load<u8>(from) !== QUOTE) return copy(from, end, out);
  for (from++; from < end - 1; from++) {
    if (load<u8>(from) === QUOTE) from++;
    store<u8>(out++, load<u8>(from));
  }
  return out;
}
