// Finds the cells of a delimited record without decoding them. Reads and writes up to 15 bytes past a range.

const QUOTE: u8 = 0x22;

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
