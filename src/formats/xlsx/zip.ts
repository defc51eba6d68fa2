import { crc32, createInflateRaw } from 'node:zlib';
import { DeltamarkError } from '../../core/errors.ts';
import { formatCount, quote } from '../../core/text.ts';

/** A file inside a zip archive. */
interface Entry {
  method: number;
  crc: number;
  packedSize: number;
  size: number;
  offset: number;
}

const MEGABYTE = 1024 * 1024;
/** Sheets pack about ten to one. One that packs far tighter was made to exhaust its reader. */
const MOST_RATIO = 100;
const RATIO_FROM = 16 * MEGABYTE;
const CHUNK_BYTES = 64 * 1024;
const STORED = 0;
const DEFLATED = 8;
const IN_ZIP64 = 0xffffffff;

export function damagedWorkbook(input: string, reason: string, cause?: unknown): DeltamarkError {
  return new DeltamarkError('BAD_INPUT', `${input} is not a readable xlsx workbook: ${reason}.`, {
    hint: 'Fetch the file again, or open it in a spreadsheet program and save it as .xlsx or .csv without a password.',
    details: { input },
    cause,
  });
}

export function oversizedWorkbook(input: string, reason: string): DeltamarkError {
  return new DeltamarkError('LIMIT_EXCEEDED', `${input}: ${reason}.`, {
    hint: 'Export the sheet as CSV, which can be of any size.',
    details: { input },
  });
}

/**
 * The parts of a workbook. Sizes are checked before anything is unpacked and held to while it is, and text is
 * streamed: the xlsx libraries either hold the whole sheet in memory or damage characters at chunk borders.
 */
export class Archive {
  readonly input: string;
  readonly #bytes: Buffer;
  readonly #entries = new Map<string, Entry>();

  constructor(input: string, bytes: Buffer) {
    this.input = input;
    this.#bytes = bytes;
    if (bytes.length >= 4 && bytes.readUInt32BE(0) === 0xd0cf11e0) {
      throw damagedWorkbook(input, 'it has a password, or is in the older .xls format');
    }
    const end = bytes.lastIndexOf('PK\x05\x06', undefined, 'latin1');
    if (end < 0) throw damagedWorkbook(input, 'it is cut off, or is no zip archive');
    this.#reading(() => this.#readDirectory(end));
  }

  has(name: string): boolean {
    return this.#entries.has(name.toLowerCase());
  }

  /** A part's bytes. The checksum is checked after the last of them. */
  async *read(name: string, mostMegabytes: number): AsyncGenerator<Buffer> {
    const entry = this.#entries.get(name.toLowerCase());
    if (entry === undefined) throw damagedWorkbook(this.input, `its part ${quote(name)} is missing`);
    const unpacks = `${quote(name)} unpacks to ${formatCount(Math.ceil(entry.size / MEGABYTE))} MB`;
    if (entry.size > mostMegabytes * MEGABYTE) {
      throw oversizedWorkbook(this.input, `${unpacks}, more than the limit of ${formatCount(mostMegabytes)} MB`);
    }
    const packed = this.#reading(() => this.#packed(entry));
    if (entry.size > RATIO_FROM && entry.size > MOST_RATIO * packed.length) {
      throw oversizedWorkbook(this.input, `${unpacks}, more than the limit of ${MOST_RATIO} times its packed size`);
    }
    let size = 0;
    let crc = 0;
    try {
      for await (const chunk of unpack(packed, entry.method)) {
        size += chunk.length;
        if (size > entry.size) break;
        crc = crc32(chunk, crc);
        yield chunk;
      }
    } catch (error) {
      throw damagedWorkbook(this.input, `its part ${quote(name)} cannot be unpacked`, error);
    }
    if (size !== entry.size || crc !== entry.crc) {
      throw damagedWorkbook(this.input, `its part ${quote(name)} does not match its stated size and checksum`);
    }
  }

  /** Offsets come from the file, so any of them may point outside it. */
  #reading<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw error instanceof RangeError ? damagedWorkbook(this.input, 'its zip directory is damaged', error) : error;
    }
  }

  #readDirectory(end: number): void {
    const bytes = this.#bytes;
    let at = bytes.readUInt32LE(end + 16);
    if (at === IN_ZIP64) at = Number(bytes.readBigUInt64LE(Number(bytes.readBigUInt64LE(end - 12)) + 48));
    while (bytes.readUInt32LE(at) === 0x02014b50) {
      const extraStart = at + 46 + bytes.readUInt16LE(at + 28);
      const extra = bytes.subarray(extraStart, extraStart + bytes.readUInt16LE(at + 30));
      const [size, packedSize, offset] = widen(
        [24, 20, 42].map((field) => bytes.readUInt32LE(at + field)),
        extra,
      );
      const name = bytes
        .toString('utf8', at + 46, extraStart)
        .replaceAll('\\', '/')
        .replace(/^\//, '');
      const entry = { method: bytes.readUInt16LE(at + 10), crc: bytes.readUInt32LE(at + 16) };
      this.#entries.set(name.toLowerCase(), { ...entry, size: size!, packedSize: packedSize!, offset: offset! });
      at = extraStart + extra.length + bytes.readUInt16LE(at + 32);
    }
  }

  #packed({ offset, packedSize }: Entry): Buffer {
    const start = offset + 30 + this.#bytes.readUInt16LE(offset + 26) + this.#bytes.readUInt16LE(offset + 28);
    return this.#bytes.subarray(start, start + packedSize);
  }
}

/** Replaces the numbers that did not fit 32 bits with those of the Zip64 extra field, which has them in this order. */
function widen(numbers: readonly number[], extra: Buffer): readonly number[] {
  if (!numbers.includes(IN_ZIP64)) return numbers;
  let at = 0;
  while (extra.readUInt16LE(at) !== 1) at += 4 + extra.readUInt16LE(at + 2);
  let taken = 0;
  return numbers.map((number) => (number === IN_ZIP64 ? Number(extra.readBigUInt64LE(at + 4 + 8 * taken++)) : number));
}

async function* unpack(packed: Buffer, method: number): AsyncGenerator<Buffer> {
  if (method === DEFLATED) return yield* createInflateRaw({ chunkSize: CHUNK_BYTES }).end(packed);
  if (method !== STORED) throw new Error(`Compression method ${method} is not one that workbooks use.`);
  for (let at = 0; at < packed.length; at += CHUNK_BYTES) yield packed.subarray(at, at + CHUNK_BYTES);
}
