import { ABSENT, copyWords, DIGEST, ENTRY_WORDS, FLAGS, MARKED, RESEND, sameFingerprint } from './entries.ts';

/** A row is an entry and one word for the table's user. */
export const ROW_WORDS = ENTRY_WORDS + 1;
export const USER = ENTRY_WORDS;

/**
 * Open addressing over the hashes in a table's rows. A slot holds a row's number plus one in its low bits and more
 * of the hash in the rest, so that a collision seldom costs a look at the row.
 */
class Slots {
  readonly words: Int32Array;
  readonly rowMask: number;
  readonly #scale: number;

  constructor(capacity: number) {
    this.words = new Int32Array(Math.ceil(capacity * 1.5) + 1);
    this.rowMask = -1 >>> Math.clz32(capacity);
    this.#scale = this.words.length / 2 ** 32;
  }

  home(hash: number): number {
    return (hash * this.#scale) | 0;
  }

  after(slot: number): number {
    return slot + 1 === this.words.length ? 0 : slot + 1;
  }

  add(hash: number, tag: number, row: number): void {
    let slot = this.home(hash);
    while (this.words[slot] !== 0) slot = this.after(slot);
    this.words[slot] = (tag & ~this.rowMask) | (row + 1);
  }
}

/**
 * One entry for each key, found by digest or by fingerprint. Rows are named by their first word's index in `rows`.
 * A `Map` of a million keys takes five times the memory and ten times as long to fill.
 */
export class KeyTable {
  /** Replaced when the table grows. */
  rows: Uint32Array;
  /** The index just past the last row. */
  end = 0;
  #byDigest: Slots;
  #byFingerprint: Slots | undefined;

  constructor(capacity = 16) {
    this.rows = new Uint32Array(capacity * ROW_WORDS);
    this.#byDigest = new Slots(capacity);
  }

  get count(): number {
    return this.end / ROW_WORDS;
  }

  /** The row with the digest at `words[at]`, or -1. */
  find(words: Uint32Array, at: number): number {
    const slots = this.#byDigest;
    const held = slots.words[this.#slotOf(words, at)]!;
    return held === 0 ? -1 : ((held & slots.rowMask) - 1) * ROW_WORDS;
  }

  /** The row with that digest. A new one is `ABSENT` and otherwise zero. */
  findOrAdd(words: Uint32Array, at: number): number {
    if (this.end === this.rows.length) this.reserve(2 * this.count);
    const slots = this.#byDigest;
    const slot = this.#slotOf(words, at);
    const held = slots.words[slot]!;
    if (held !== 0) return ((held & slots.rowMask) - 1) * ROW_WORDS;
    const row = this.end;
    this.end += ROW_WORDS;
    slots.words[slot] = (words[at + 2]! & ~slots.rowMask) | (this.end / ROW_WORDS);
    copyWords(words, at, this.rows, row + DIGEST, 3);
    this.rows[row + FLAGS] = ABSENT;
    return row;
  }

  /** Takes in packed entries, keeping only the flags that a baseline has. */
  put(entries: Uint32Array, onTwin: 'replace' | 'keep' = 'replace'): void {
    for (let at = 0; at < entries.length; at += ENTRY_WORDS) {
      const end = this.end;
      const row = this.findOrAdd(entries, at + DIGEST);
      if (row < end && onTwin === 'keep') continue;
      copyWords(entries, at, this.rows, row, ENTRY_WORDS);
      this.rows[row + FLAGS]! &= MARKED - 1;
    }
  }

  reserve(capacity: number): void {
    if (capacity * ROW_WORDS <= this.rows.length) return;
    const rows = new Uint32Array(capacity * ROW_WORDS);
    rows.set(this.rows.subarray(0, this.end));
    const slots = new Slots(capacity);
    for (let row = 0, n = 0; row < this.end; row += ROW_WORDS)
      slots.add(rows[row + DIGEST + 1]!, rows[row + DIGEST + 2]!, n++);
    this.rows = rows;
    this.#byDigest = slots;
  }

  /** Makes the present rows findable by `findFingerprints`, but for those that must be looked at anyway. */
  indexFingerprints(): void {
    const { rows } = this;
    const slots = new Slots(this.count + 1);
    for (let row = 0, n = 0; row < this.end; row += ROW_WORDS, n++) {
      if ((rows[row + FLAGS]! & (ABSENT | RESEND | MARKED)) === 0) slots.add(rows[row]!, rows[row + 1]!, n);
    }
    this.#byFingerprint = slots;
  }

  /** For each fingerprint of four words, the row that has it, or -1. */
  findFingerprints(fingerprints: Uint32Array): Int32Array {
    const found = new Int32Array(fingerprints.length / 4);
    const slots = this.#byFingerprint;
    if (!slots) return found.fill(-1);
    const { rows } = this;
    const { words, rowMask } = slots;
    // Two passes, so that the processor waits for many slots at once, and then for many rows.
    for (let i = 0; i < found.length; i++) found[i] = words[slots.home(fingerprints[4 * i]!)]!;
    for (let i = 0; i < found.length; i++) {
      let slot = slots.home(fingerprints[4 * i]!);
      let held = found[i]!;
      found[i] = -1;
      for (; held !== 0; held = words[slot]!) {
        const row = ((held & rowMask) - 1) * ROW_WORDS;
        if (((held ^ fingerprints[4 * i + 1]!) & ~rowMask) === 0 && sameFingerprint(rows, row, fingerprints, 4 * i)) {
          found[i] = row;
          break;
        }
        slot = slots.after(slot);
      }
    }
    return found;
  }

  /** The slot that holds this digest, or the free one where it belongs. Pages go by the first word, slots by the next. */
  #slotOf(words: Uint32Array, at: number): number {
    const slots = this.#byDigest;
    const { rows } = this;
    for (let slot = slots.home(words[at + 1]!); ; slot = slots.after(slot)) {
      const held = slots.words[slot]!;
      if (held === 0) return slot;
      if (((held ^ words[at + 2]!) & ~slots.rowMask) !== 0) continue;
      const digest = ((held & slots.rowMask) - 1) * ROW_WORDS + DIGEST;
      if (rows[digest] === words[at] && rows[digest + 1] === words[at + 1] && rows[digest + 2] === words[at + 2]) {
        return slot;
      }
    }
  }
}
