import { isAscii, isUtf8 } from 'node:buffer';
import { type ByteReader, NO_BYTES, startingWith } from './byte-reader.ts';
import { DamagedText } from './window.ts';

const UTF8_HINT =
  'If the input is in another encoding, name it, such as --encoding windows-1252. Otherwise fetch or export it again.';

/** Gives a reader for the rest of an input that has turned out not to be UTF-8, and that starts at `offset`. */
export type Fallback = (rest: ByteReader, offset: number) => Promise<ByteReader>;

/**
 * Passes UTF-8 through, checked and cut between characters. With a `fallback`, input that was ASCII so far and then
 * is plainly not UTF-8 is handed over to it.
 */
export function utf8Reader(source: ByteReader, startOffset: number, fallback?: Fallback): ByteReader {
  let offset = startOffset;
  /** The bytes at `offset` that were read and not handed out: a cut character, or damage and what follows it. */
  let held: Buffer = NO_BYTES;
  let mayFallBack = fallback !== undefined;
  let successor: ByteReader | undefined;

  async function handOver(carry: Buffer, fresh: Buffer): Promise<Buffer | undefined> {
    successor = await fallback!(startingWith(Buffer.from(fresh), source), offset);
    return successor.read(carry);
  }

  async function read(carry: Buffer): Promise<Buffer | undefined> {
    if (successor) return successor.read(carry);
    if (wholeLength(held) > 0) throw damaged(held, offset);
    const piece = await source.read(held.length === 0 ? carry : Buffer.concat([carry, held]));
    if (piece === undefined) {
      if (held.length === 0) return undefined;
      if (mayFallBack && held.length === 1 && !LIKELY_LEADS.includes(held[0]!)) return handOver(carry, held);
      throw new DamagedText('the text ends inside a character', UTF8_HINT, offset);
    }
    const fresh = piece.subarray(carry.length);
    let length = wholeLength(fresh);
    const whole = fresh.subarray(0, length);
    if (!(mayFallBack && isAscii(whole))) {
      const valid = isUtf8(whole);
      if (!valid && mayFallBack && findLikelyUtf8(fresh) < 0) return handOver(piece.subarray(0, carry.length), fresh);
      if (!valid) length = validLength(whole);
      mayFallBack = false;
    }
    held = length === fresh.length ? NO_BYTES : Buffer.from(fresh.subarray(length));
    offset += length;
    return piece.subarray(0, carry.length + length);
  }

  return { read, close: () => source.close() };
}

/** The first bytes of accented Latin letters, punctuation and emoji in UTF-8. They rarely end a Western word. */
const LIKELY_LEADS = [0xc2, 0xc3, 0xe2, 0xf0];

/** An accented Latin letter, a typographic mark, or any two characters in a row. Legacy text rarely spells these. */
const LIKELY_UTF8 =
  /[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x84][\x80-\xbf]|\xf0\x9f[\x80-\xbf]{2}|(?:[\xc6-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){2}/;

/** Where these bytes first spell something that is most likely UTF-8, or -1. */
export function findLikelyUtf8(bytes: Buffer): number {
  return isAscii(bytes) ? -1 : bytes.toString('latin1').search(LIKELY_UTF8);
}

/** The length without a last character that lacks some of its bytes. */
export function wholeLength(bytes: Buffer): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const byte = bytes[bytes.length - back]!;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return characterLength(byte) > back ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}

function characterLength(lead: number): number {
  if (lead < 0xe0) return lead < 0x80 ? 1 : 2;
  return lead < 0xf0 ? 3 : 4;
}

/** How many bytes come before the first damage. */
function validLength(bytes: Buffer): number {
  let at = 0;
  while (at < bytes.length) {
    const length = characterLength(bytes[at]!);
    if (length > 1 && !isUtf8(bytes.subarray(at, at + length))) break;
    at += length;
  }
  return at;
}

function damaged(bytes: Buffer, offset: number): DamagedText {
  const byte = bytes.toString('hex', 0, 1).toUpperCase();
  return new DamagedText(`the byte 0x${byte} is not valid UTF-8`, UTF8_HINT, offset);
}
