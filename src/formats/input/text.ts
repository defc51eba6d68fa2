import { isUtf8 } from 'node:buffer';
import { DeltamarkError } from '../../core/errors.ts';
import type { Notice } from '../../core/notice.ts';
import { escapeControls } from '../../core/text.ts';
import type { ByteReader } from './byte-reader.ts';
import { findLikelyUtf8, utf8Reader, wholeLength } from './utf8.ts';
import { InputWindow } from './window.ts';

/** An input as text. `encoding` changes if a later part shows that it is not UTF-8. */
export interface TextInput {
  readonly window: InputWindow;
  readonly encoding: string;
}

/** Longer marks first: that of UTF-32LE starts like that of UTF-16LE. */
const BYTE_ORDER_MARKS = [
  ['utf-32le', 'fffe0000'],
  ['utf-32be', '0000feff'],
  ['utf-8', 'efbbbf'],
  ['utf-16le', 'fffe'],
  ['utf-16be', 'feff'],
] as const;

const DECLARED_ENCODING = /^\s*<\?xml\s[^>]*?encoding\s*=\s*["']([A-Za-z][\w.-]*)["']/;

/**
 * Decodes `raw`, which holds the input's start. The encoding is that of a byte-order mark, else the given one, else
 * UTF-16 by its zero bytes, else that of an XML declaration, else UTF-8, giving way to Windows-1252.
 */
export async function openText(
  raw: InputWindow,
  given: string | undefined,
  notice: (notice: Notice) => void,
): Promise<TextInput> {
  const start = raw.bytes.toString('hex', 0, 4);
  const [marked, mark] = BYTE_ORDER_MARKS.find(([, hex]) => start.startsWith(hex)) ?? [undefined, ''];
  const offset = mark.length / 2;
  raw.bytes = raw.bytes.subarray(offset);
  const mayBeEbcdic =
    marked === undefined && (given === undefined || /^(cp|ibm)-?(0?37|500|1047|114\d)$|ebcdic/i.test(given));
  if (mayBeEbcdic && isEbcdic(raw.bytes.subarray(0, 1024))) throw ebcdic(raw.name);
  const known = marked ?? settle(given, raw.bytes) ?? sniffUtf16(raw.bytes) ?? declaredEncoding(raw, notice);

  if (marked === undefined && given !== undefined && !known?.startsWith('utf-') && isPlainlyUtf8(raw.bytes)) {
    const message = `${raw.name} was read as ${escapeControls(given)}, but looks like UTF-8. If it is, pass --encoding utf-8.`;
    notice({ code: 'encoding-doubtful', message });
  }

  const reader = known === undefined ? utf8Reader(raw.rest(), 0, fallBack) : await readerFor(known, raw.rest(), offset);
  const text = { window: new InputWindow(raw.name, reader), encoding: known ?? 'utf-8' };
  return text;

  async function fallBack(rest: ByteReader, from: number): Promise<ByteReader> {
    const { guessedDecoder, transcodingReader } = await import('./transcode.ts');
    text.encoding = 'windows-1252';
    const message = `${raw.name} is not UTF-8, and was read as Windows-1252. Confirm or change that with --encoding.`;
    notice({ code: 'encoding-guessed', message });
    return transcodingReader(rest, await guessedDecoder(from));
  }
}

async function readerFor(encoding: string, source: ByteReader, offset: number): Promise<ByteReader> {
  if (encoding === 'utf-8') return utf8Reader(source, offset);
  const { iconvDecoder, transcodingReader, utf16Decoder } = await import('./transcode.ts');
  if (!encoding.startsWith('utf-16')) return transcodingReader(source, await iconvDecoder(encoding, offset));
  return transcodingReader(source, utf16Decoder(encoding === 'utf-16be', offset));
}

/** Gives the Unicode encodings one spelling each, and UTF-16 its byte order. */
function settle(encoding: string | undefined, head: Buffer): string | undefined {
  const bare = encoding?.toLowerCase().replace(/[^a-z\d]/g, '');
  if (bare === 'utf8' || bare === 'utf8sig' || bare === 'utf8bom') return 'utf-8';
  if (bare === 'utf16' || bare === 'ucs2') return sniffUtf16(head) ?? 'utf-16le';
  if (bare === 'utf16le' || bare === 'utf16be') return `utf-16${bare.slice(-2)}`;
  return encoding;
}

/** Separators, digits and markup are ASCII in any language, and in UTF-16 each has a zero byte on the same side. */
function sniffUtf16(head: Buffer): string | undefined {
  const units = Math.min(head.length >> 1, 2048);
  let little = 0;
  let big = 0;
  for (let at = 0; at < 2 * units; at += 2) {
    if (head[at] !== 0 && head[at + 1] === 0) little++;
    if (head[at] === 0 && head[at + 1] !== 0) big++;
  }
  if (little > units / 20 && little > 4 * big) return 'utf-16le';
  return big > units / 20 && big > 4 * little ? 'utf-16be' : undefined;
}

/** Its spaces and digits are 0x40 and 0xF0 to 0xF9, and it has no use for the bytes of ASCII's, or of a line feed. */
function isEbcdic(head: Buffer): boolean {
  const text = head.toString('latin1');
  if (text.length < 16 || /[\n 0-9,;\t]/.test(text)) return false;
  return (
    text.replace(/[^@k\x81-\xa9\xc1-\xe9\xf0-\xf9]/g, '').length > 0.8 * text.length &&
    /[\xf0-\xf9]/.test(text) &&
    /[@k]/.test(text)
  );
}

function ebcdic(input: string): DeltamarkError {
  return new DeltamarkError('BAD_INPUT', `${input} cannot be read: it is in EBCDIC.`, {
    hint: 'Transfer it in text mode, or convert it from its code page, as with iconv -f IBM037 -t UTF-8.',
    details: { input },
  });
}

/** A declaration is often left as it was when a file is saved again, so bytes that plainly contradict it win. */
function declaredEncoding({ bytes, name }: InputWindow, notice: (notice: Notice) => void): string | undefined {
  const declared = DECLARED_ENCODING.exec(bytes.toString('latin1', 0, 1024))?.[1];
  if (declared === undefined || /^(utf|ucs|unicode|(us-)?ascii)/i.test(declared)) return undefined;
  if (!isPlainlyUtf8(bytes)) {
    // Windows programs write their superset under this name; it differs only where Latin-1 has control codes.
    return /^(iso.?8859.?1|latin.?1)$/i.test(declared) ? 'windows-1252' : declared.toLowerCase();
  }
  const message = `${name} declares ${declared} but is UTF-8, and was read as that. Confirm or change it with --encoding.`;
  notice({ code: 'encoding-guessed', message });
  return 'utf-8';
}

function isPlainlyUtf8(head: Buffer): boolean {
  return findLikelyUtf8(head) >= 0 && isUtf8(head.subarray(0, wholeLength(head)));
}
