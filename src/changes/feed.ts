import type { Change, Op } from '../core/change.ts';
import type { RecordKey } from '../core/key.ts';
import type { Fields } from '../core/value.ts';
import type { RawRecord } from '../formats/source.ts';
import type { VersionReader } from '../ledger/blocks.ts';
import { type Address, addressAt, ENTRY_WORDS } from '../ledger/entries.ts';
import type { Layouts } from '../ledger/layouts.ts';
import { idOf } from '../ledger/parts.ts';
import { indexesIn } from '../ledger/segments.ts';
import type { Version } from '../ledger/versions.ts';
import type { ChangeFeed } from './engine.ts';
import type { ChangeListing, StagedChange } from './staged-change.ts';

const BATCH_CHANGES = 2048;
const BATCH_BYTES = 2 * 1024 * 1024;
const NO_FIELDS: readonly string[] = [];

/** Where a run's staged changes are. */
export interface Shelf {
  /** One past the last index. */
  total: number;
  isWithdrawn(index: number): boolean;
  /** The entries of these ascending indexes. */
  entriesAt(indexes: readonly number[]): Promise<Uint32Array>;
  versions: VersionReader;
  layouts: Layouts;
  key: RecordKey;
  /** Of the changes' ids, if they have any. */
  prefix: string | undefined;
}

function parse({ codec, bytes, start, end }: RawRecord): Fields {
  return codec.parse(bytes, start, end);
}

class ShelvedChange implements StagedChange {
  readonly index: number;
  readonly op: Op;
  readonly inDoubt: boolean;
  readonly changed: readonly string[];
  readonly before: RawRecord | null;
  readonly after: RawRecord | null;
  readonly #shelf: Shelf;
  readonly #retriedId: string | undefined;

  constructor({ index, op, inDoubt, before, after, note }: Version, shelf: Shelf, doubted = false) {
    this.index = index;
    this.op = op;
    this.inDoubt = inDoubt || doubted;
    this.changed = note?.changed ?? NO_FIELDS;
    this.before = before && shelf.layouts.raw(before);
    this.after = after && shelf.layouts.raw(after);
    this.#shelf = shelf;
    this.#retriedId = note?.id;
  }

  get id(): string | undefined {
    const { prefix } = this.#shelf;
    return prefix === undefined ? undefined : (this.#retriedId ?? idOf({ prefix }, this.index));
  }

  key(): Fields {
    const raw = (this.after ?? this.before)!;
    return this.#shelf.key.of({ fields: parse(raw), model: raw.codec.model });
  }

  parse(): Change {
    const { op, id } = this;
    const [before, after] = [this.before && parse(this.before), this.after && parse(this.after)];
    const key = this.#shelf.key.of({ fields: (after ?? before)!, model: (this.after ?? this.before)!.codec.model });
    const change = (
      op === 'update' ? { op, key, before, after, changed: [...this.changed] } : { op, key, before, after }
    ) as Change;
    if (id !== undefined) change.id = id;
    if (this.inDoubt) change.inDoubt = true;
    return change;
  }
}

/** Reads staged changes. It releases nothing. */
export class Feed implements ChangeFeed {
  readonly listing: ChangeListing;
  readonly shelf: Shelf;

  constructor(shelf: Shelf, listing: ChangeListing) {
    this.shelf = shelf;
    this.listing = listing;
  }

  async *preview(from = 0, to = this.shelf.total): AsyncGenerator<StagedChange[]> {
    for (let start = from; start < Math.min(to, this.shelf.total); start += BATCH_CHANGES) {
      const end = Math.min(start + BATCH_CHANGES, to, this.shelf.total);
      yield* this.read(indexesIn(start, end, (index) => !this.shelf.isWithdrawn(index)));
    }
  }

  /** The changes with these ascending indexes, in batches of bounded size. Those in `doubted` are flagged so. */
  async *read(indexes: readonly number[], doubted?: ReadonlySet<number>): AsyncGenerator<StagedChange[]> {
    const { shelf } = this;
    for (let done = 0; done < indexes.length; done += BATCH_CHANGES) {
      const entries = await shelf.entriesAt(indexes.slice(done, done + BATCH_CHANGES));
      for (let at = 0; at < entries.length; ) {
        const addresses: Address[] = [];
        for (let bytes = 0; at < entries.length && bytes < BATCH_BYTES; at += ENTRY_WORDS) {
          const address = addressAt(entries, at);
          addresses.push(address);
          bytes += address.length;
        }
        yield (await shelf.versions.read(addresses)).map(
          (version) => new ShelvedChange(version, shelf, doubted?.has(version.index)),
        );
      }
    }
  }

  async *changes<T>(from?: number, to?: number): AsyncGenerator<Change<T>> {
    for await (const batch of this.preview(from, to)) for (const change of batch) yield change.parse() as Change<T>;
  }
}
