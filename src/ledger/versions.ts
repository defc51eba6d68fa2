import type { Op } from '../core/change.ts';
import type { Address } from './entries.ts';
import { sharedKernel } from './kernel.ts';

// A version is one staged change, complete in itself, so that a run's changes are also the history of their keys:
//   checksum, index, layout << 3 | in doubt << 2 | op, length of `after`, length of the rest   (five words)
//   after
//   the rest, if any: layout of `before`, its length, before, a note in JSON

const HEADER_BYTES = 20;
const OPS: readonly Op[] = ['add', 'update', 'delete'];
/** With its row's other columns, a block fills one 16 KB page of SQLite. */
export const BLOCK_BYTES = 16_200;

/** A raw record and the number of its layout. */
export interface Stored {
  readonly layout: number;
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

export interface VersionNote {
  changed?: readonly string[];
  /** The id of the release that this one retries. Without it, the id follows from the index. */
  id?: string;
}

export interface Version {
  readonly index: number;
  readonly op: Op;
  readonly inDoubt: boolean;
  readonly before: Stored | null;
  readonly after: Stored | null;
  readonly note: VersionNote | undefined;
}

export interface Block {
  id: number;
  data: Buffer;
}

export function textOf(record: Pick<Stored, 'bytes' | 'start' | 'end'>): string {
  return record.bytes.toString('utf8', record.start, record.end);
}

export function storedOf(layout: number, text: string): Stored {
  const bytes = Buffer.from(text);
  return { layout, bytes, start: 0, end: bytes.length };
}

/** The length of a version that holds this record and nothing else. */
export function bareLength({ start, end }: Stored): number {
  return HEADER_BYTES + end - start;
}

export function decodeVersion(bytes: Buffer, at: number): Version {
  const packed = bytes.readUInt32LE(at + 8);
  const op = OPS[packed & 3]!;
  const start = at + HEADER_BYTES;
  const rest = start + bytes.readUInt32LE(at + 12);
  const end = rest + bytes.readUInt32LE(at + 16);
  let before: Stored | null = null;
  let note: VersionNote | undefined;
  if (end > rest) {
    const noteAt = rest + 8 + bytes.readUInt32LE(rest + 4);
    if (op !== 'add') before = { layout: bytes.readUInt32LE(rest), bytes, start: rest + 8, end: noteAt };
    if (end > noteAt) note = JSON.parse(bytes.toString('utf8', noteAt, end));
  }
  const after = op === 'delete' ? null : { layout: packed >>> 3, bytes, start, end: rest };
  return { index: bytes.readUInt32LE(at + 4), op, inDoubt: (packed & 4) !== 0, before, after, note };
}

/** Packs versions into blocks with consecutive ids. */
export class BlockWriter {
  /** The bytes that `take` would return. */
  size = 0;
  /** The id that the next block gets. */
  nextId: number;
  #blocks: Block[] = [];
  #open: Buffer | undefined;
  #used = 0;

  constructor(firstId: number) {
    this.nextId = firstId;
  }

  append(index: number, { op, inDoubt, before, after, note }: Omit<Version, 'index'>): Address {
    const noteText = note ? JSON.stringify(note) : '';
    const afterLength = after ? after.end - after.start : 0;
    const beforeLength = before ? before.end - before.start : 0;
    const restLength = before || note ? 8 + beforeLength + Buffer.byteLength(noteText) : 0;
    const length = HEADER_BYTES + afterLength + restLength;
    const block = this.#open && this.#used + length <= this.#open.length ? this.#open : this.#startBlock(length);
    const offset = this.#used;
    const rest = offset + HEADER_BYTES + afterLength;
    block.writeUInt32LE(index, offset + 4);
    block.writeUInt32LE(((after?.layout ?? 0) << 3) | (inDoubt ? 4 : 0) | OPS.indexOf(op), offset + 8);
    block.writeUInt32LE(afterLength, offset + 12);
    block.writeUInt32LE(restLength, offset + 16);
    after?.bytes.copy(block, offset + HEADER_BYTES, after.start, after.end);
    if (restLength > 0) {
      block.writeUInt32LE(before?.layout ?? 0, rest);
      block.writeUInt32LE(beforeLength, rest + 4);
      before?.bytes.copy(block, rest + 8, before.start, before.end);
      block.write(noteText, rest + 8 + beforeLength);
    }
    this.#used += length;
    this.size += length;
    return { block: this.nextId - 1, offset, length };
  }

  /** A version that was appended and not taken yet. */
  peek({ block, offset }: Address): Version | undefined {
    const back = this.nextId - 1 - block;
    const data = back === 0 ? this.#open : back > 0 ? this.#blocks.at(-back)?.data : undefined;
    return data && decodeVersion(data, offset);
  }

  /** Hands over the blocks, sealed. */
  take(): Block[] {
    this.#closeBlock();
    this.size = 0;
    return this.#blocks.splice(0);
  }

  #startBlock(length: number): Buffer {
    this.#closeBlock();
    this.nextId++;
    this.#open = Buffer.allocUnsafeSlow(Math.max(BLOCK_BYTES, length));
    return this.#open;
  }

  #closeBlock(): void {
    if (!this.#open) return;
    const data = this.#open.subarray(0, this.#used);
    sharedKernel().seal(data);
    this.#blocks.push({ id: this.nextId - 1, data });
    this.#open = undefined;
    this.#used = 0;
  }
}
