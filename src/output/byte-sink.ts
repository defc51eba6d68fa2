import type { RawRecord } from '../formats/source.ts';

const SMALLEST = 16 * 1024;
const LARGEST = 1024 * 1024;

/** Gathers many small pieces in a few large buffers. Writers may fill `bytes` from `at` after a `reserve`. */
export class ByteSink {
  bytes: Buffer = Buffer.alloc(0);
  at = 0;
  #view: DataView = new DataView(this.bytes.buffer, 0, 0);
  #taken = 0;
  #filled: Buffer[] = [];
  #source: Buffer | undefined;
  #sourceView: DataView = this.#view;

  reserve(length: number): void {
    if (this.at + length <= this.bytes.length) return;
    this.#close();
    this.bytes = Buffer.allocUnsafeSlow(Math.max(length, SMALLEST, Math.min(this.bytes.length * 4, LARGEST)));
    this.#view = viewOf(this.bytes);
    this.at = 0;
    this.#taken = 0;
  }

  byte(byte: number): void {
    this.reserve(1);
    this.bytes[this.at++] = byte;
  }

  text(text: string): void {
    this.reserve(text.length * 3);
    this.at += this.bytes.write(text, this.at);
  }

  /** For a few bytes, a loop is faster than a native call. */
  piece(piece: Uint8Array): void {
    this.reserve(piece.length);
    const { bytes, at } = this;
    for (let index = 0; index < piece.length; index++) bytes[at + index] = piece[index]!;
    this.at = at + piece.length;
  }

  /**
   * Copies a record, and tells whether it holds the byte `sought`. Moving four bytes at a time in JavaScript
   * takes less time than one `Buffer.copy` and one `indexOf` for each record.
   */
  copy({ bytes: source, start, end }: RawRecord, sought: number): boolean {
    this.reserve(end - start);
    if (source !== this.#source) {
      this.#source = source;
      this.#sourceView = viewOf(source);
    }
    const from = this.#sourceView;
    const to = this.#view;
    const pattern = Math.imul(sought, 0x01010101);
    let found = 0;
    let read = start;
    let at = this.at;
    for (; read + 4 <= end; read += 4, at += 4) {
      const word = from.getInt32(read, true);
      to.setInt32(at, word, true);
      const masked = word ^ pattern;
      found |= ((masked - 0x01010101) | 0) & ~masked;
    }
    for (; read < end; read++, at++) {
      const byte = from.getUint8(read);
      to.setUint8(at, byte);
      if (byte === sought) found |= 0x80;
    }
    this.at = at;
    return (found & 0x80808080) !== 0;
  }

  /** What was written since the last call. */
  take(): Buffer[] {
    this.#close();
    return this.#filled.splice(0);
  }

  #close(): void {
    if (this.at > this.#taken) this.#filled.push(this.bytes.subarray(this.#taken, this.at));
    this.#taken = this.at;
  }
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
