import { DeltamarkError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { afterCarry, type ByteReader, NO_BYTES } from './byte-reader.ts';
import { findLikelyUtf8 } from './utf8.ts';
import { DamagedText } from './window.ts';

/** Decodes an input piece by piece. */
export interface Decoder {
  /** `piece` is undefined at the end. With `damage`, `text` is what comes before it. */
  decode(piece: Buffer | undefined): { text: string; damage?: DamagedText };
}

const MOST_HELD = 64 * 1024;
const ENCODING_HINT = 'Name the right encoding with --encoding, or fetch or export the input again.';

/** Turns an input into UTF-8. The text before any damage is handed out first, so that the damage has a line. */
export function transcodingReader(source: ByteReader, decoder: Decoder): ByteReader {
  let damage: DamagedText | undefined;
  let ended = false;
  return {
    async read(carry) {
      while (!ended && !damage) {
        const piece = await source.read(NO_BYTES);
        const decoded = decoder.decode(piece);
        ended = piece === undefined;
        damage = decoded.damage;
        if (decoded.text !== '') return afterCarry(carry, Buffer.from(decoded.text));
      }
      if (damage) throw damage;
      return undefined;
    },
    close: () => source.close(),
  };
}

/** iconv-lite lets a lone surrogate and an odd last byte pass, so UTF-16 is decoded here. */
export function utf16Decoder(bigEndian: boolean, startOffset: number): Decoder {
  let offset = startOffset;
  let held = NO_BYTES;
  return {
    decode(piece) {
      if (piece === undefined) {
        if (held.length === 0) return { text: '' };
        return { text: '', damage: new DamagedText('the text ends inside a character', ENCODING_HINT, offset) };
      }
      const bytes = Buffer.concat([held, piece]);
      let length = bytes.length & ~1;
      const lastIsHighSurrogate = length > 0 && (bytes[length - (bigEndian ? 2 : 1)]! & 0xfc) === 0xd8;
      if (lastIsHighSurrogate) length -= 2;
      held = bytes.subarray(length);
      const units = bytes.subarray(0, length);
      const text = (bigEndian ? units.swap16() : units).toString('utf16le');
      if (!text.isWellFormed()) {
        const lone = text.search(/\p{Cs}/u);
        const damage = new DamagedText('the text is not valid UTF-16', ENCODING_HINT, offset + 2 * lone);
        return { text: text.slice(0, lone), damage };
      }
      offset += length;
      return { text };
    },
  };
}

/** Any encoding that iconv-lite knows. It marks what it cannot decode with U+FFFD, which becomes damage here. */
export async function iconvDecoder(encoding: string, startOffset: number): Promise<Decoder> {
  const { default: iconv } = await import('iconv-lite');
  const name: string = encoding;
  if (!iconv.encodingExists(encoding) || /^(base64|hex)$/i.test(name)) {
    throw new DeltamarkError('INVALID_CONFIG', `The encoding ${quote(name)} is not known.`, {
      hint: 'Give --encoding a name such as utf-8, utf-16le, windows-1252, iso-8859-2, cp850 or shift_jis.',
      details: { encoding },
    });
  }
  const decoder = iconv.getDecoder(encoding);
  let offset = startOffset;
  let held = NO_BYTES;
  return {
    decode(next) {
      const bytes = afterCarry(held, next ?? NO_BYTES);
      const piece = next === undefined ? bytes : wholeCharacters(bytes);
      held = Buffer.from(bytes.subarray(piece.length));
      const decoded = decoder.write(piece) + (next === undefined ? (decoder.end() ?? '') : '');
      const bad = decoded.indexOf('\ufffd');
      const text = bad < 0 ? decoded : decoded.slice(0, bad);
      // Counted in the bytes that the text was decoded from, since the decoder may hold back part of a character.
      offset += bad < 0 && text.length === piece.length ? text.length : iconv.encode(text, encoding).length;
      if (bad < 0) return { text };
      return { text, damage: new DamagedText(`the text is not valid ${name}`, ENCODING_HINT, offset) };
    },
  };
}

/**
 * Ends at a byte that no legacy encoding uses inside a character, if one is near. iconv-lite can lose a character
 * when it is given the last byte of a longer one apart from the others.
 */
function wholeCharacters(bytes: Buffer): Buffer {
  const length = bytes.findLastIndex((byte) => byte < 0x30) + 1;
  return bytes.length - length > MOST_HELD ? bytes : bytes.subarray(0, length);
}

/** Windows-1252 that was guessed. UTF-8 further on shows that the guess was wrong. */
export async function guessedDecoder(startOffset: number): Promise<Decoder> {
  const decoder = await iconvDecoder('windows-1252', startOffset);
  let offset = startOffset;
  return {
    decode(piece) {
      const utf8 = piece === undefined ? -1 : findLikelyUtf8(piece);
      if (utf8 < 0) {
        offset += piece?.length ?? 0;
        return decoder.decode(piece);
      }
      const damage = new DamagedText('this text is UTF-8, but earlier text is not', ENCODING_HINT, offset + utf8);
      return { damage, ...decoder.decode(piece!.subarray(0, utf8)) };
    },
  };
}
