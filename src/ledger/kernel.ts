import { createHmac } from 'node:crypto';
import { binary } from './match-kernel.generated.ts';

/** Stored in every ledger. Fingerprints and key digests made by another algorithm would need a migration. */
export const HASH_ALGORITHM = 'siphash-1-3-128';

type Call = (...args: number[]) => number;
type Exports = { memory: { buffer: ArrayBuffer; grow(pages: number): number } } & Record<
  'sipHash13' | 'hashRecords' | 'pickCells' | 'hashCells' | 'digestKeys' | 'checkVersions',
  Call
>;
// The types of Node's library do not declare WebAssembly.
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: unknown };
};

/** Which cells of a delimited record to use, and in what order. */
export interface CellChoice {
  delimiter: number;
  columns: number;
  picked: readonly number[];
}

const KEY_AT = 1024;
const BYTES_AT = 2048;
const SPARE = 32;
const NULL_PART = 0xfe;
const ESCAPED_PART = 0xfd;
const PART_END = 0xff;

let compiled: object | undefined;

/** 32 bytes of hash key for one purpose, from the ledger's secret. */
export function seedFor(secret: Buffer, ...purpose: unknown[]): Buffer {
  return createHmac('sha256', secret).update(JSON.stringify(purpose)).digest();
}

/** Hashes raw records in WebAssembly. Every result has four words for each record, and belongs to the caller. */
export class Kernel {
  readonly #wasm: Exports;
  #memory: Buffer;
  #loaded = 0;

  constructor() {
    compiled ??= new WebAssembly.Module(Buffer.from(binary, 'base64'));
    this.#wasm = new WebAssembly.Instance(compiled).exports as Exports;
    this.#memory = Buffer.from(this.#wasm.memory.buffer);
  }

  /** Takes in the bytes that the spans of the next calls refer to. */
  load(bytes: Uint8Array): void {
    this.#reserve(BYTES_AT + bytes.length);
    this.#memory.set(bytes, BYTES_AT);
    this.#loaded = bytes.length;
  }

  hashRecords(seed: Buffer, spans: Uint32Array): Uint32Array {
    return this.#batch(seed, spans, undefined, this.#wasm.hashRecords, 0);
  }

  /** Hashes each record as if it had only the chosen cells, with `joint` between them. */
  hashCells(seed: Buffer, spans: Uint32Array, cells: CellChoice, joint: number): Uint32Array {
    return this.#batch(seed, spans, cells, this.#wasm.hashCells, joint);
  }

  /** Three words of digest and the key's length. A length of 0 asks for `digestKey` on the parsed record. */
  digestKeys(seed: Buffer, spans: Uint32Array, cells: CellChoice): Uint32Array {
    return this.#batch(seed, spans, cells, this.#wasm.digestKeys, 0);
  }

  /** Writes the same four words as `digestKeys` to `out[at]`. The encoding of the parts is stored format. */
  digestKey(seed: Buffer, parts: readonly (string | null)[], out: Uint32Array, at: number): void {
    const start = BYTES_AT + this.#loaded + SPARE;
    this.#reserve(parts.reduce((end, part) => end + 6 * (part?.length ?? 0) + 4, start));
    const memory = this.#memory;
    let end = start;
    for (const part of parts) {
      // No UTF-8 text holds the bytes FD to FF.
      if (part === null) memory[end++] = NULL_PART;
      else if (part.isWellFormed()) end += memory.write(part, end);
      else {
        memory[end++] = ESCAPED_PART;
        end += memory.write(JSON.stringify(part), end);
      }
      memory[end++] = PART_END;
    }
    memory.set(seed, KEY_AT);
    this.#wasm.sipHash13(KEY_AT, start, end - 1 - start, KEY_AT + 32);
    for (let word = 0; word < 3; word++) out[at + word] = memory.readUInt32LE(KEY_AT + 32 + 4 * word);
    out[at + 3] = end - 1 - start;
  }

  /** Writes the checksums of the versions that fill `bytes`. */
  seal(bytes: Buffer): void {
    this.load(bytes);
    this.#wasm.checkVersions(BYTES_AT, BYTES_AT + bytes.length, 1);
    this.#memory.copy(bytes, 0, BYTES_AT, BYTES_AT + bytes.length);
  }

  isIntact(bytes: Buffer): boolean {
    this.load(bytes);
    return this.#wasm.checkVersions(BYTES_AT, BYTES_AT + bytes.length, 0) !== 0;
  }

  #batch(seed: Buffer, spans: Uint32Array, cells: CellChoice | undefined, call: Call, joint: number): Uint32Array {
    const count = spans.length / 2;
    const spansAt = (BYTES_AT + this.#loaded + SPARE) & ~15;
    const outAt = spansAt + 8 * count;
    const pickedAt = outAt + 16 * count;
    const cellsAt = pickedAt + 4 * (cells?.picked.length ?? 0);
    const scratchAt = cellsAt + 4 * (cells?.columns ?? 0) + SPARE;
    this.#reserve(scratchAt + (cells ? this.#loaded + cells.columns : 0));
    const words = new Uint32Array(this.#memory.buffer);
    this.#memory.set(seed, KEY_AT);
    words.set(spans, spansAt / 4);
    if (cells) {
      words.set(cells.picked, pickedAt / 4);
      this.#wasm.pickCells(cells.delimiter, cells.columns, pickedAt, cells.picked.length, cellsAt, scratchAt);
    }
    call(KEY_AT, BYTES_AT, spansAt, count, outAt, joint);
    return words.slice(outAt / 4, pickedAt / 4);
  }

  #reserve(end: number): void {
    const missing = end + SPARE - this.#memory.length;
    if (missing <= 0) return;
    this.#wasm.memory.grow(Math.ceil(missing / 65536));
    this.#memory = Buffer.from(this.#wasm.memory.buffer);
  }
}

let shared: Kernel | undefined;

/** For work that does not await between loading bytes and using them. */
export function sharedKernel(): Kernel {
  shared ??= new Kernel();
  return shared;
}
