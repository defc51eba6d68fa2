import { ABSENT, DIGEST, ENTRY_WORDS, FINGERPRINT, FLAGS, MARKED, RESEND, sameFingerprint } from './entries.ts';
import { AHEAD, Slots } from './slots.ts';

/** A row is an entry and one word for the table's user. */
export const ROW_WORDS = ENTRY_WORDS + 1;
export const USER = ENTRY_WORDS;
/** Pages go by a digest's first word, so slots go by the next two. */
const DIGEST_HASH = 1;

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

  get capacity(): number {
    return this.rows.length / ROW_WORDS;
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
    const { rows, end: row } = this;
    this.end += ROW_WORDS;
    slots.words[slot] = (words[at + 2]! & ~slots.rowMask) | (this.end / ROW_WORDS);
    rows[row + DIGEST] = words[at]!;
    rows[row + DIGEST + 1] = words[at + 1]!;
    rows[row + DIGEST + 2] = words[at + 2]!;
    rows[row + FLAGS] = ABSENT;
    return row;
  }

  /** Makes the next lookups of the digests at `from`, `from + stride` and so on fast. Worth it for a few thousand. */
  fetch(digests: Uint32Array, from: number, to: number, stride: number): void {
    this.#likelyRows(this.#byDigest, digests, from + DIGEST_HASH, to, stride);
  }

  /** Takes in packed entries, keeping only the flags that a baseline has. */
  put(entries: Uint32Array, onTwin: 'replace' | 'keep' = 'replace'): void {
    for (let from = 0; from < entries.length; from += AHEAD * ENTRY_WORDS) {
      const to = Math.min(entries.length, from + AHEAD * ENTRY_WORDS);
      this.#byDigest.fetch(entries, from + DIGEST + DIGEST_HASH, to, ENTRY_WORDS);
      this.#putSome(entries, from, to, onTwin === 'keep');
    }
  }

  reserve(capacity: number): void {
    if (capacity <= this.capacity) return;
    const rows = new Uint32Array(capacity * ROW_WORDS);
    rows.set(this.rows.subarray(0, this.end));
    this.rows = rows;
    this.#byDigest = this.#index(new Slots(capacity), DIGEST + DIGEST_HASH, 0);
  }

  /** Makes the present rows findable by `findFingerprints`, but for those that must be looked at anyway. */
  indexFingerprints(): void {
    this.#byFingerprint = this.#index(new Slots(this.count + 1), FINGERPRINT, ABSENT | RESEND | MARKED);
  }

  /** For each fingerprint of four words, the row that has it, or -1. Rarely it misses one, which costs only time. */
  findFingerprints(fingerprints: Uint32Array): Int32Array {
    const found = this.#likelyRows(this.#byFingerprint!, fingerprints, 0, fingerprints.length, 4);
    const { rows } = this;
    for (let i = 0; i < found.length; i++) {
      if (found[i]! < 0 || !sameFingerprint(rows, found[i]!, fingerprints, 4 * i)) found[i] = -1;
    }
    return found;
  }

  #putSome(entries: Uint32Array, from: number, to: number, keep: boolean): void {
    for (let at = from; at < to; at += ENTRY_WORDS) {
      const { end } = this;
      const row = this.findOrAdd(entries, at + DIGEST);
      if (keep && row < end) continue;
      const { rows } = this;
      rows[row] = entries[at]!;
      rows[row + 1] = entries[at + 1]!;
      rows[row + 2] = entries[at + 2]!;
      rows[row + 3] = entries[at + 3]!;
      rows[row + FLAGS] = entries[at + FLAGS]! & (MARKED - 1);
      rows[row + FLAGS + 1] = entries[at + FLAGS + 1]!;
      rows[row + FLAGS + 2] = entries[at + FLAGS + 2]!;
    }
  }

  /** Fills the slots with the rows that have none of `barredFlags`, by their two words from `hashAt`. */
  #index(slots: Slots, hashAt: number, barredFlags: number): Slots {
    const addSome = (rows: Uint32Array, from: number, to: number): void => {
      slots.fetch(rows, from + hashAt, to, ROW_WORDS);
      for (let row = from, n = from / ROW_WORDS; row < to; row += ROW_WORDS, n++) {
        if ((rows[row + FLAGS]! & barredFlags) === 0) slots.add(rows[row + hashAt]!, rows[row + hashAt + 1]!, n);
      }
    };
    for (let from = 0; from < this.end; from += AHEAD * ROW_WORDS)
      addSome(this.rows, from, Math.min(this.end, from + AHEAD * ROW_WORDS));
    return slots;
  }

  /** The row that each hash most likely belongs to, fetched, or a negative number. */
  #likelyRows(slots: Slots, hashes: Uint32Array, from: number, to: number, stride: number): Int32Array {
    const likely = new Int32Array(Math.ceil((to - from) / stride));
    slots.fetch(hashes, from, to, stride);
    for (let n = 0, at = from; at < to; n++, at += stride)
      likely[n] = slots.likely(hashes[at]!, hashes[at + 1]!) * ROW_WORDS;
    slots.fetched = fetchRows(this.rows, likely);
    return likely;
  }

  /** The slot that holds this digest, or the free one where it belongs. */
  #slotOf(words: Uint32Array, at: number): number {
    const slots = this.#byDigest;
    const { rows } = this;
    for (let slot = slots.home(words[at + DIGEST_HASH]!); ; slot = slots.after(slot)) {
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

/** A row may lie in two cache lines. A negative one counts as the first. */
function fetchRows(rows: Uint32Array, wanted: Int32Array): number {
  let sum = 0;
  for (let n = 0; n < wanted.length; n++) {
    const row = wanted[n]! & ~(wanted[n]! >> 31);
    sum |= rows[row]! | rows[row + USER]!;
  }
  return sum & 1;
}
