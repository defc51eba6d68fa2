import { hash } from 'node:crypto';

const KEY_WORDS = 4;
const WORDS = KEY_WORDS + 2;
const FIRST_SLOTS = 1024;

/**
 * The keys that have passed a step, each with its value, as digests: 24 bytes a slot whatever their size.
 * A `Map` would keep the texts, and ends at 2^24 keys.
 */
export class SeenKeys {
  #table = new Uint32Array(FIRST_SLOTS * WORDS);
  #size = 0;
  readonly #entry = new Uint32Array(WORDS);

  /** Remembers the first value of each key, and says how this one compares with it. */
  add(key: string, value: string): 'first' | 'same' | 'different' {
    const entry = this.#entry;
    const [keyDigest, valueDigest] = [hash('sha256', key, 'buffer'), hash('sha256', value, 'buffer')];
    for (let word = 0; word < WORDS; word++)
      entry[word] = (word < KEY_WORDS ? keyDigest : valueDigest).readUInt32LE(4 * word);
    // A slot whose first word is 0 is free.
    entry[0]! |= 1;
    const at = placeOf(this.#table, entry);
    if (this.#table[at] !== 0) return startsAlike(this.#table, at, entry, WORDS) ? 'same' : 'different';
    this.#table.set(entry, at);
    if (++this.#size * WORDS > 0.75 * this.#table.length) this.#grow();
    return 'first';
  }

  #grow(): void {
    const old = this.#table;
    this.#table = new Uint32Array(2 * old.length);
    for (let at = 0; at < old.length; at += WORDS) {
      if (old[at] === 0) continue;
      const entry = old.subarray(at, at + WORDS);
      this.#table.set(entry, placeOf(this.#table, entry));
    }
  }
}

/** Where the entry's key is, or else the free slot for it. */
function placeOf(table: Uint32Array, entry: Uint32Array): number {
  let at = (entry[1]! % (table.length / WORDS)) * WORDS;
  while (table[at] !== 0 && !startsAlike(table, at, entry, KEY_WORDS)) at = (at + WORDS) % table.length;
  return at;
}

function startsAlike(table: Uint32Array, at: number, entry: Uint32Array, words: number): boolean {
  for (let word = 0; word < words; word++) if (table[at + word] !== entry[word]) return false;
  return true;
}
