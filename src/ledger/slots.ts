/** How many slots are fetched ahead: few enough to be still in the processor's cache when their turn comes. */
export const AHEAD = 512;

/**
 * Open addressing over the hashes in a table's rows. A slot holds a row's number plus one in its low bits and more
 * of the hash in the rest, so that a collision seldom costs a look at the row.
 *
 * A load that misses the cache takes ten times as long when the next step depends on it as when many are under way
 * at once. So every bulk operation first fetches what it will need, in a loop without branches.
 */
export class Slots {
  readonly words: Int32Array;
  readonly rowMask: number;
  /** Keeps the compiler from dropping loads whose only purpose is to fill the cache. */
  fetched = 0;
  readonly #scale: number;

  constructor(capacity: number) {
    this.words = new Int32Array(Math.ceil(capacity * 1.5) + 1);
    this.rowMask = -1 >>> Math.clz32(capacity);
    this.#scale = this.words.length / 0x1_0000_0000;
  }

  home(hash: number): number {
    return (hash * this.#scale) | 0;
  }

  after(slot: number): number {
    return slot + 1 === this.words.length ? 0 : slot + 1;
  }

  /** Fetches the slots of the hashes at `from`, `from + stride` and so on, up to `to`. */
  fetch(hashes: Uint32Array, from: number, to: number, stride: number): void {
    const { words } = this;
    let sum = 0;
    for (let at = from; at < to; at += stride) sum |= words[this.home(hashes[at]!)]!;
    this.fetched = sum & 1;
  }

  add(hash: number, tag: number, row: number): void {
    const { words } = this;
    let slot = this.home(hash);
    while (words[slot] !== 0) slot = this.after(slot);
    words[slot] = (tag & ~this.rowMask) | (row + 1);
  }

  /** The first row from `hash` on whose tag fits, or -1. It is the right one all but once in a thousand times. */
  likely(hash: number, tag: number): number {
    const { words, rowMask } = this;
    for (let slot = this.home(hash); ; slot = this.after(slot)) {
      const held = words[slot]!;
      if (held === 0 || ((held ^ tag) & ~rowMask) === 0) return (held & rowMask) - 1;
    }
  }
}
