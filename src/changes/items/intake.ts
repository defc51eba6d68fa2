import { DeltamarkError } from '../../core/errors.ts';
import { DEFAULT_LIMITS } from '../../core/limits.ts';
import { serialize } from '../../core/serialize.ts';
import { formatCount } from '../../core/text.ts';
import { copyWords, sameFingerprint } from '../../ledger/entries.ts';
import { seedFor, sharedKernel } from '../../ledger/kernel.ts';
import { KeyTable, USER } from '../../ledger/key-table.ts';
import { JSON_LAYOUT } from '../../ledger/layouts.ts';
import type { Stored } from '../../ledger/versions.ts';
import { itemKeyText, placed } from '../keys.ts';
import type { Item } from '../public.ts';
import { describeKey } from '../scan/bad-records.ts';
import { itemText, KEY_START, orderless } from './item-text.ts';

/** Items, serialized and hashed. Digests and fingerprints have four words for each. */
export interface Chunk<I> {
  items: readonly I[];
  /** The positions of those whose key has not come before in this input. */
  firsts: number[];
  digests: Uint32Array;
  fingerprints: Uint32Array;
  storedAt(position: number): Stored;
  /** Whether `stored` is an item with the key of the one at `position`. */
  hasKeyOf(position: number, stored: Stored): boolean;
}

export function itemSeed(secret: Buffer, ignorePropertyOrder = false): Buffer {
  return seedFor(secret, 'item', ignorePropertyOrder);
}

/** Takes in the items of one input. It drops repeats, and refuses a key that comes with two values. */
export class Intake {
  readonly #keySeed: Buffer;
  readonly #seed: Buffer;
  readonly #orderless: boolean;
  readonly #seen = new KeyTable();
  #count = 0;

  constructor({ secret, keySeed }: { secret: Buffer; keySeed: Buffer }, ignorePropertyOrder: boolean) {
    this.#keySeed = keySeed;
    this.#seed = itemSeed(secret, ignorePropertyOrder);
    this.#orderless = ignorePropertyOrder;
  }

  take<I extends Item>(items: readonly I[]): Chunk<I> {
    const keySpans = new Uint32Array(2 * items.length);
    const texts = items.map((item, n) => this.#serialize(item, n, keySpans));
    const { bytes, spans } = pack(texts);
    for (let at = 0; at < spans.length; at += 2) {
      if (spans[at + 1]! - spans[at]! > DEFAULT_LIMITS.recordBytes)
        throw placed(tooLarge('value', 'recordBytes'), this.#count + at / 2);
      keySpans[at] = spans[at]! + KEY_START;
      keySpans[at + 1]! += keySpans[at]!;
    }
    const kernel = sharedKernel();
    kernel.load(bytes);
    const digests = kernel.hashRecords(this.#keySeed, keySpans);
    const compared = this.#orderless ? pack(texts.map(orderless)) : undefined;
    if (compared) kernel.load(compared.bytes);
    const fingerprints = kernel.hashRecords(this.#seed, compared?.spans ?? spans);
    const firsts = this.#firsts(items, digests, fingerprints);
    this.#count += items.length;
    return {
      items,
      firsts,
      digests,
      fingerprints,
      storedAt: (n) => ({ layout: JSON_LAYOUT, bytes, start: spans[2 * n]!, end: spans[2 * n + 1]! }),
      hasKeyOf: (n, stored) => {
        const [start, end] = [spans[2 * n]!, keySpans[2 * n + 1]! + 1];
        return (
          bytes.compare(stored.bytes, stored.start, Math.min(stored.end, stored.start + end - start), start, end) === 0
        );
      },
    };
  }

  /** Leaves the key's length in bytes at the end of its span. */
  #serialize(item: Item, n: number, keySpans: Uint32Array): string {
    let key: string | undefined;
    try {
      key = itemKeyText(item?.key);
      const length = Buffer.byteLength(key);
      if (length > DEFAULT_LIMITS.keyBytes) throw tooLarge('key', 'keyBytes');
      keySpans[2 * n + 1] = length;
      return itemText(key, serialize(item.value ?? null));
    } catch (error) {
      throw placed(error, this.#count + n, key && describeKey(item.key));
    }
  }

  #firsts(items: readonly Item[], digests: Uint32Array, fingerprints: Uint32Array): number[] {
    const seen = this.#seen;
    const found = seen.findAll(digests, 4, 'add');
    const firsts: number[] = [];
    for (let n = 0; n < items.length; n++) {
      const row = found[n]!;
      const earlier = seen.rows[row + USER]!;
      if (earlier === 0) {
        seen.rows[row + USER] = this.#count + n + 1;
        copyWords(fingerprints, 4 * n, seen.rows, row, 4);
        firsts.push(n);
      } else if (!sameFingerprint(seen.rows, row, fingerprints, 4 * n)) {
        throw conflict(items[n]!.key, earlier, this.#count + n + 1);
      }
    }
    return firsts;
  }
}

function pack(texts: readonly string[]): { bytes: Buffer; spans: Uint32Array } {
  const joined = texts.join('');
  const bytes = Buffer.from(joined);
  const isAscii = bytes.length === joined.length;
  const spans = new Uint32Array(2 * texts.length);
  for (let n = 0, end = 0; n < texts.length; n++) {
    spans[2 * n] = end;
    end += isAscii ? texts[n]!.length : Buffer.byteLength(texts[n]!);
    spans[2 * n + 1] = end;
  }
  return { bytes, spans };
}

function tooLarge(what: string, limit: 'keyBytes' | 'recordBytes'): DeltamarkError {
  return new DeltamarkError(
    'LIMIT_EXCEEDED',
    `The ${what} is larger than the limit of ${formatCount(DEFAULT_LIMITS[limit])} bytes.`,
    {
      hint: `Give a hash of the ${what} in its place.`,
      details: { limit, value: DEFAULT_LIMITS[limit] },
    },
  );
}

function conflict(key: unknown, first: number, second: number): DeltamarkError {
  const message = `Items ${formatCount(first)} and ${formatCount(second)} have the same key, ${describeKey(key)}, but different values.`;
  return new DeltamarkError('DUPLICATE_KEY', message, {
    hint: 'Choose a key that identifies one item, or pass only the latest value of each key.',
    details: { items: [first, second] },
  });
}
