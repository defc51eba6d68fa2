import { Wasm } from '../../core/wasm.ts';
import type { Packed } from '../../ledger/versions.ts';
import type { ColumnPlan } from './column-plan.ts';
import type { Known } from './known.ts';
import { binary } from './pack-kernel.generated.ts';

/** The exports of kernel/pack/index.ts. */
type Exports = Record<'configure' | 'pack', (...args: number[]) => void>;

/** Raw records of one layout. */
interface Records {
  bytes: Buffer;
  count: number;
  spans: Uint32Array;
  layout: { number: number };
}

/** Fewer records are not worth a kernel, and more bytes would be held twice. */
export const FEWEST_PACKED = 32;
const MOST_BYTES = 32 * 1024 * 1024;
const USUAL_BYTES = 24 * 1024 * 1024;
/** For a version's header and an ordinary note. */
const BYTES_BESIDE_RECORDS = 128;
const SPARE = 48;

/**
 * Makes the versions of a whole batch in one call, but for updates that are not plain. A record then costs a fifth of what
 * it does in `Judge` and `BlockWriter`, and a short run does not wait for those to be compiled.
 */
export class Packer {
  #wasm: Wasm<Exports> | undefined;

  /**
   * An add of each miss that has no stored version, and an update of the others. Without `misses`, a delete of each.
   * They are numbered from `firstIndex`, as if all were staged. The result is overwritten by the next call.
   */
  pack(
    known: readonly (Known | undefined)[],
    firstIndex: number,
    misses?: Records,
    plan?: ColumnPlan,
  ): Packed | undefined {
    const count = misses?.count ?? known.length;
    let storedBytes = 0;
    for (let n = 0; n < known.length; n++) storedBytes += known[n]?.version?.length ?? 0;
    const size = storedBytes + (misses?.bytes.length ?? 0);
    if (count < FEWEST_PACKED || size > MOST_BYTES) return undefined;

    let end = SPARE;
    const area = (bytes: number): number => {
      const at = end;
      end = (at + bytes + SPARE) & ~15;
      return at;
    };
    const planBytes = plan?.bytes.length ?? 0;
    const [planAt, cellsAt] = [area(planBytes), area(8 * (plan?.columns ?? 0) + 8)];
    const [spansAt, storedAt, endsAt] = [area(8 * count), area(4 * count), area(4 * count)];
    const [textAt, versionsAt] = [area(misses?.bytes.length ?? 0), area(storedBytes)];
    // The last version may start just before the limit.
    const noteRoom = count * BYTES_BESIDE_RECORDS;
    const outAt = area(2 * size + noteRoom + planBytes + BYTES_BESIDE_RECORDS);
    this.#wasm ??= new Wasm<Exports>(binary, USUAL_BYTES);
    this.#wasm.reserve(end);

    const { exports, bytes } = this.#wasm;
    const stored = new Uint32Array(bytes.buffer, storedAt, count).fill(0);
    for (let n = 0, at = versionsAt; n < known.length; n++) {
      const version = known[n]?.version;
      if (!version) continue;
      bytes.set(version, at);
      stored[n] = at;
      at += version.length;
    }
    if (plan) bytes.set(plan.bytes, planAt);
    if (misses) {
      bytes.set(misses.bytes, textAt);
      new Uint32Array(bytes.buffer, spansAt).set(misses.spans);
    }
    exports.configure(misses?.layout.number ?? 0, plan?.delimiter ?? 0, plan?.columns ?? 0, planAt, cellsAt);
    exports.pack(textAt, misses ? spansAt : 0, storedAt, count, outAt, outAt + size + noteRoom, endsAt, firstIndex);
    return { bytes: bytes.subarray(outAt), ends: new Uint32Array(bytes.buffer, endsAt, count) };
  }
}
