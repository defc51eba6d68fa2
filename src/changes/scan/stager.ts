import type { Findings } from '../../core/change.ts';
import type { VersionReader } from '../../ledger/blocks.ts';
import {
  ABSENT,
  type Address,
  addressAt,
  BLOCK,
  DIGEST,
  ENTRY_WORDS,
  EntryList,
  FLAGS,
  MARKED,
  NEW,
  OFFSET,
} from '../../ledger/entries.ts';
import { type KeyTable, USER } from '../../ledger/key-table.ts';
import { SEGMENT_ENTRIES } from '../../ledger/segments.ts';
import { type Block, BlockWriter, type Version } from '../../ledger/versions.ts';
import type { Verdict } from './judge.ts';
import type { Misses } from './misses.ts';

const SAMPLES = 5000;
const FLUSH_BYTES = 4 * 1024 * 1024;

/** What a scan has staged since it last saved. */
export interface Staging {
  blocks: Block[];
  nextBlock: number;
  /** The index of the first of `entries`. */
  from: number;
  entries: Uint32Array;
  /** Baseline entries that get another fingerprint. */
  refreshed: Uint32Array;
}

/** Collects the changes of a scan, and counts them. */
export class Stager {
  /** The indexes of changes that were staged before their key turned out to be skipped. */
  readonly withdrawn: number[] = [];
  /** Where the first adds and deletes are. */
  readonly samples: Record<'add' | 'delete', Address[]> = { add: [], delete: [] };
  /** Withdrawn changes count. */
  total = 0;
  readonly #firstBlock: number;
  readonly #blocks: BlockWriter;
  readonly #entries = new EntryList();
  readonly #refreshed = new EntryList();
  readonly #counts = { add: 0, update: 0, delete: 0 };
  readonly #fields = new Map<string, number>();

  constructor(firstBlock: number) {
    this.#firstBlock = firstBlock;
    this.#blocks = new BlockWriter(firstBlock);
  }

  get isFull(): boolean {
    return (
      this.#blocks.size >= FLUSH_BYTES ||
      this.#entries.count >= SEGMENT_ENTRIES ||
      this.#refreshed.count >= 8 * SEGMENT_ENTRIES
    );
  }

  get counts(): Pick<Findings, 'added' | 'updated' | 'deleted' | 'fields'> {
    const fields = Object.fromEntries([...this.#fields].filter(([, count]) => count > 0));
    return { added: this.#counts.add, updated: this.#counts.update, deleted: this.#counts.delete, fields };
  }

  /** Stages a change of the key in this row, which has the new fingerprint. The row then leads to the new version. */
  stage(rows: Uint32Array, row: number, verdict: Verdict): void {
    const address = this.#blocks.append(this.total++, verdict);
    const { block, offset, length } = address;
    if (verdict.op !== 'update' && this.samples[verdict.op].length < SAMPLES) this.samples[verdict.op].push(address);
    const was = rows[row + FLAGS]!;
    rows[row + FLAGS] = length;
    rows[row + BLOCK] = block;
    rows[row + OFFSET] = offset;
    this.#entries.push(rows, row, (was & MARKED) | (was & ABSENT ? NEW : 0) | (verdict.op === 'delete' ? ABSENT : 0));
    this.#count(verdict, 1);
  }

  /** Stages an add of each record, as on a first load. The rows that `found` names are new, and then lead to them. */
  stageNew(
    { rows }: KeyTable,
    found: Int32Array,
    { layout, bytes, count, spans, fingerprints, numbers }: Misses,
  ): void {
    const entries = this.#entries.pushBlank(count);
    this.#blocks.appendAdds(this.total, layout.number, bytes, spans, entries);
    for (let n = 0, entry = 0; n < count; n++, entry += ENTRY_WORDS) {
      const row = found[n]!;
      for (let word = 0; word < DIGEST; word++) rows[row + word] = entries[entry + word] = fingerprints[4 * n + word]!;
      for (let word = DIGEST; word < FLAGS; word++) entries[entry + word] = rows[row + word]!;
      for (let word = FLAGS; word < USER; word++) rows[row + word] = entries[entry + word]!;
      entries[entry + FLAGS]! |= NEW;
      rows[row + USER] = numbers[n]!;
    }
    const { add } = this.samples;
    for (let n = 0; n < count && add.length < SAMPLES; n++) add.push(addressAt(entries, n * ENTRY_WORDS));
    this.total += count;
    this.#counts.add += count;
  }

  refresh(rows: Uint32Array, row: number): void {
    this.#refreshed.push(rows, row, 0);
  }

  withdraw(version: Version): void {
    this.withdrawn.push(version.index);
    this.#count(version, -1);
  }

  hasStaged({ block }: Address): boolean {
    return block >= this.#firstBlock;
  }

  /** Reads versions, whether they are saved yet or not. */
  async read(addresses: readonly Address[], saved: VersionReader): Promise<Version[]> {
    const unsaved = addresses.map((address) => this.#blocks.peek(address));
    const others = await saved.read(addresses.filter((_, n) => !unsaved[n]));
    let next = 0;
    return unsaved.map((version) => version ?? others[next++]!);
  }

  take(): Staging {
    const from = this.total - this.#entries.count;
    return {
      blocks: this.#blocks.take(),
      nextBlock: this.#blocks.nextId,
      from,
      entries: this.#entries.take(),
      refreshed: this.#refreshed.take(),
    };
  }

  #count({ op, note }: Verdict, by: number): void {
    this.#counts[op] += by;
    if (note?.changed) for (const field of note.changed) this.#fields.set(field, (this.#fields.get(field) ?? 0) + by);
  }
}
