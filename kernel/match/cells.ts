// Finds the cells of a delimited record without decoding them. Reads and writes up to 31 bytes past a range.

const QUOTE: u8 = 0x22;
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
    const from: usize = load<u32>(cell);
    const length: usize = <usize>load<u32>(cell, 4) - 1 - from;
    for (let done: usize = 0; done < length; done += 16) v128.store(to + done, v128.load(from + done));
    store<u8>(to + length, delimiter);
    to += length + 1;
  }
  return to - 1 - out;
}

/**
 * Writes the encoded key that the cells in `picked` make, and returns its length. Returns 0 unless every part is
 * printable ASCII without quotes or surrounding space, which no rule of comparison alters, and one is not empty.
 */
export function encodePlainKey(cells: usize, picked: usize, count: usize, out: usize): usize {
  let to = out;
  for (let i: usize = 0; i < count; i++) {
    const cell = cells + <usize>load<u32>(picked + i * 4) * 4;
    let from: usize = load<u32>(cell);
    let end: usize = load<u32>(cell, 4) - 1;
    if (from < end && load<u8>(from) === QUOTE) {
      from++;
      end--;
    }
    if (from < end && (load<u8>(from) === 0x20 || load<u8>(end - 1) === 0x20)) return 0;
    for (; from < end; from++) {
      const byte = load<u8>(from);
      if (byte < 0x20 || byte > 0x7e || byte === QUOTE) return 0;
      store<u8>(to++, byte);
    }
    store<u8>(to++, 0xff);
  }
  return to - out === count ? 0 : to - 1 - out;
}

/** Where the cell that `cell` points at ends. */
function endOf(cell: usize): usize {
  return <usize>load<u32>(cell, 4) - 1;
}

export function sameCell(one: usize, other: usize): bool {
  const a: usize = load<u32>(one);
  const b: usize = load<u32>(other);
  const length = inline.always(endOf(one)) - a;
  if (length !== inline.always(endOf(other)) - b) return false;
  for (let done: usize = 0; done < length; done += 16) {
    const differing = i8x16.bitmask(i8x16.ne(v128.load(a + done), v128.load(b + done)));
    if (differing !== 0) return done + ctz<i32>(differing) >= length;
  }
  return true;
}

/** Writes a cell's text without its quoting, and returns where that ends. */
export function unquote(cell: usize, out: usize): usize {
  let from: usize = load<u32>(cell);
  const end = inline.always(endOf(cell));
  if (from === end || load<u8>(from) !== QUOTE) {
    for (let done: usize = 0; from + done < end; done += 16) v128.store(out + done, v128.load(from + done));
    return out + end - from;
  }
  for (from++; from < end - 1; from++) {
    if (load<u8>(from) === QUOTE) from++;
    store<u8>(out++, load<u8>(from));
  }
  return out;
}
