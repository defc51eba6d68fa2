// Writes records that are well-formed JSON. Each function takes one as [from, end), and returns where it stopped writing.
import { keyParts, OPENINGS, pieceAt, writePiece } from './form';
import { BACKSLASH, copy, plainLength, QUOTE, SPACE } from './text';

const COMMA: u8 = 0x2c;
const COLON: u8 = 0x3a;
const OPEN_BRACE: u8 = 0x7b;
const CLOSE_BRACE: u8 = 0x7d;
/** Turns square brackets into braces. */
const CASE_BIT: u8 = 0x20;
/** A double keeps so many. */
const SAFE_DIGITS: usize = 15;

/** Leaves out the space between tokens, and nothing else, so that numbers keep their spelling. */
export function compactJson(from: usize, end: usize, to: usize): usize {
  let inString = false;
  while (from < end) {
    const bytes = v128.load(from);
    const length = min<usize>(inline.always(plainLength(bytes, inString ? QUOTE : SPACE)), end - from);
    v128.store(to, bytes);
    from += length;
    to += length;
    if (length === 16 || from === end) continue;
    const byte = load<u8>(from++);
    if (byte <= SPACE && !inString) continue;
    store<u8>(to++, byte);
    if (byte === QUOTE) inString = !inString;
    else if (byte === BACKSLASH) store<u8>(to++, load<u8>(from++));
  }
  return to;
}

/** Whether the string that `endOfString` last passed had an escape. */
let escaped = false;

/** The position after the string that opens at `at`. */
function endOfString(at: usize, end: usize): usize {
  escaped = false;
  for (at++; at < end; ) {
    const length = inline.always(plainLength(v128.load(at), QUOTE));
    at += length;
    if (length === 16) continue;
    if (load<u8>(at) === QUOTE) break;
    escaped = true;
    at += 2;
  }
  return at + 1;
}

/** Where the value of the last top-level member starts that has this quoted name. 0 if none has, or a name is escaped. */
function findMember(from: usize, end: usize, name: usize, length: usize): usize {
  let value: usize = 0;
  let depth = 0;
  let expectsName = false;
  for (let at = from; at < end; ) {
    const byte = load<u8>(at);
    if (byte === QUOTE) {
      const start = at;
      at = inline.always(endOfString(at, end));
      if (expectsName && escaped) return 0;
      if (expectsName && at - start === length && memory.compare(start, name, length) === 0) value = at;
      expectsName = false;
      continue;
    }
    if ((byte | CASE_BIT) === OPEN_BRACE) expectsName = ++depth === 1;
    else if ((byte | CASE_BIT) === CLOSE_BRACE) depth--;
    else if (byte === COMMA) expectsName = depth === 1;
    at++;
  }
  while (value !== 0 && (load<u8>(value) === COLON || load<u8>(value) <= SPACE)) value++;
  return value;
}

/** Returns 0 unless each part is a top-level member whose value is a string without escapes or a short whole number. */
export function memberKeyAsJson(from: usize, end: usize, to: usize): usize {
  for (let part: usize = 0; part < keyParts; part++) {
    // An opening is the quoted name between two marks.
    const name = pieceAt(OPENINGS + part) + 1;
    const value = findMember(from, end, name, pieceAt(OPENINGS + part + 1) - 1 - name);
    if (value === 0) return 0;
    let valueEnd = value;
    if (load<u8>(value) === QUOTE) {
      valueEnd = endOfString(value, end);
      if (escaped) return 0;
    } else {
      while (<u8>(load<u8>(valueEnd) - 0x30) <= 9) valueEnd++;
      const next = load<u8>(valueEnd);
      if (valueEnd - value > SAFE_DIGITS || (next !== COMMA && next !== CLOSE_BRACE && next > SPACE)) return 0;
    }
    to = copy(value, valueEnd, writePiece(OPENINGS + part, to));
  }
  store<u8>(to, CLOSE_BRACE);
  return to + 1;
}
