import { joinTexts } from '../../ledger/kernel.ts';
import { KEY_START } from './item-text.ts';

/** So few texts are gone before the garbage collector would have to move them. */
const TEXTS_AT_A_TIME = 256;

/** Items as they are stored, one after another. Spans have two words for each. */
export interface ItemBytes {
  bytes: Buffer;
  spans: Uint32Array;
  keySpans: Uint32Array;
}

/** Turns the texts of items into bytes. */
export class ItemPile {
  count = 0;
  characters = 0;
  readonly #spans: Uint32Array;
  readonly #keySpans: Uint32Array;
  readonly #pieces: Buffer[] = [];
  #size = 0;
  #keys: string[] = [];
  #texts: string[] = [];

  constructor(most: number) {
    this.#spans = new Uint32Array(2 * most);
    this.#keySpans = new Uint32Array(2 * most);
  }

  add(key: string, text: string): void {
    this.count++;
    this.characters += text.length;
    this.#keys.push(key);
    if (this.#texts.push(text) === TEXTS_AT_A_TIME) this.#encode();
  }

  finish(): ItemBytes {
    this.#encode();
    const end = 2 * this.count;
    return {
      bytes: Buffer.concat(this.#pieces),
      spans: this.#spans.subarray(0, end),
      keySpans: this.#keySpans.subarray(0, end),
    };
  }

  #encode(): void {
    const { bytes, spans, isAscii } = joinTexts(this.#texts);
    for (let n = 0, at = 2 * this.count - spans.length; n < this.#keys.length; n++, at += 2) {
      const [key, start] = [this.#keys[n]!, this.#size + spans[2 * n]!];
      this.#spans[at] = start;
      this.#spans[at + 1] = this.#size + spans[2 * n + 1]!;
      this.#keySpans[at] = start + KEY_START;
      this.#keySpans[at + 1] = start + KEY_START + (isAscii ? key.length : Buffer.byteLength(key));
    }
    this.#pieces.push(bytes);
    this.#size += bytes.length;
    [this.#keys, this.#texts] = [[], []];
  }
}
