import { type Rows, recordTooLarge } from './rows.ts';

const BATCH_BYTES = 256 * 1024;

/** Gathers raw records that a reader has to write itself, because its input holds them in another form. */
export class RowBuffer {
  readonly #input: string;
  readonly #recordBytes: number;
  #texts: string[] = [];
  #spans: number[] = [];
  #lines: number[] = [];
  #size = 0;

  constructor(input: string, recordBytes: number) {
    this.#input = input;
    this.#recordBytes = recordBytes;
  }

  get full(): boolean {
    return this.#size >= BATCH_BYTES;
  }

  get empty(): boolean {
    return this.#lines.length === 0;
  }

  /** `text` must be well-formed Unicode. */
  add(text: string, line: number): void {
    const size = Buffer.byteLength(text);
    if (size > this.#recordBytes) throw recordTooLarge(this.#input, line, this.#recordBytes);
    this.#texts.push(text);
    this.#spans.push(this.#size, this.#size + size);
    this.#lines.push(line);
    this.#size += size + 1;
  }

  take(): Rows {
    const rows = {
      bytes: Buffer.from(this.#texts.join('\n')),
      count: this.#lines.length,
      spans: Uint32Array.from(this.#spans),
      lines: Uint32Array.from(this.#lines),
    };
    [this.#texts, this.#spans, this.#lines, this.#size] = [[], [], [], 0];
    return rows;
  }
}
