import type { RawBatch } from '../../formats/source.ts';
import { ABSENT, addressAt, copyWords, FLAGS, MARKED, RESEND, sameFingerprint } from '../../ledger/entries.ts';
import { seedFor, sharedKernel } from '../../ledger/kernel.ts';
import { USER } from '../../ledger/key-table.ts';
import type { Stored, Version } from '../../ledger/versions.ts';
import type { Fault } from './bad-records.ts';
import { type Identified, identify, keyTooLong } from './identify.ts';
import type { InputLayout } from './input-layouts.ts';
import { type Known, readKnown } from './known.ts';
import type { ScanState } from './state.ts';

/** A row's user word is 0 until its key is seen, then the number of that record, with this bit if it was skipped. */
export const SKIPPED = 2 ** 31;

/** A batch, and its records' fingerprints. */
interface Hashed {
  batch: RawBatch;
  layout: InputLayout;
  /** The number of its first record. */
  first: number;
  fingerprints: Uint32Array;
}

/** Matches raw records against the baseline. Only those whose fingerprint misses are looked into. */
export class Matcher {
  readonly #scan: ScanState;
  readonly #keySeed: Buffer;

  constructor(scan: ScanState) {
    this.#scan = scan;
    this.#keySeed = seedFor(scan.ground.secret, 'key');
    scan.ground.table.indexFingerprints();
  }

  async match(batch: RawBatch, layout: InputLayout): Promise<void> {
    const kernel = sharedKernel();
    kernel.load(batch.bytes);
    const fingerprints = layout.hasher.fingerprints(kernel, batch.spans.subarray(0, 2 * batch.count));
    const hashed = { batch, layout, first: this.#scan.places.add(batch), fingerprints };
    let misses = this.#probe(hashed);
    if (layout.translate)
      misses = this.#probeAsBefore(hashed, misses, layout.translate(kernel, spansOf(batch, misses)));
    if (misses.length === 0) return;
    const { rows, identified } = this.#findRows(hashed, misses);
    const known = await readKnown(this.#scan.ground, rows);
    for (let n = 0; n < misses.length; n++) {
      const i = misses[n]!;
      const row = rows[n]!;
      const found = identified[n];
      if (found?.fault) await this.#skip(hashed, i, row, found.fault);
      else if (this.#scan.ground.table.rows[row + USER] !== 0) await this.#repeat(hashed, i, row);
      else this.#decide(hashed, i, row, known[n], found);
    }
  }

  /** The hot loop. Returns the records that need a closer look. */
  #probe({ first, fingerprints }: Hashed): number[] {
    const { table } = this.#scan.ground;
    const { rows } = table;
    const hits = table.findFingerprints(fingerprints);
    const misses: number[] = [];
    for (let i = 0; i < hits.length; i++) {
      const row = hits[i]!;
      if (row >= 0 && rows[row + USER] === 0) rows[row + USER] = first + i;
      else misses.push(i);
    }
    this.#scan.unchanged += hits.length - misses.length;
    this.#scan.matched += hits.length - misses.length;
    return misses;
  }

  /** A record that hits with its columns in their former order is unchanged, and gets its new fingerprint. */
  #probeAsBefore({ first, fingerprints }: Hashed, misses: number[], former: Uint32Array): number[] {
    const scan = this.#scan;
    const { rows } = scan.ground.table;
    const hits = scan.ground.table.findFingerprints(former);
    return misses.filter((i, n) => {
      const row = hits[n]!;
      if (row < 0 || rows[row + USER] !== 0) return true;
      rows[row + USER] = first + i;
      copyWords(fingerprints, 4 * i, rows, row, 4);
      scan.stager.refresh(rows, row);
      scan.unchanged++;
      scan.matched++;
      return false;
    });
  }

  /** The row of each record's key, or -1. A record is parsed only if the kernel cannot vouch for it. */
  #findRows(
    { batch, layout, first }: Hashed,
    misses: number[],
  ): { rows: Int32Array; identified: (Identified | undefined)[] } {
    const { ground, judge, scope, limits, places } = this.#scan;
    const kernel = sharedKernel();
    const spans = spansOf(batch, misses);
    const digests = layout.hasher.digests(kernel, this.#keySeed, spans);
    const identified = new Array<Identified | undefined>(misses.length);
    for (let n = 0; n < misses.length; n++) {
      if (digests[4 * n + 3] === 0 || scope.length > 0) {
        const raw = { codec: batch.codec, bytes: batch.bytes, start: spans[2 * n]!, end: spans[2 * n + 1]! };
        const found = identify(raw, judge.key, scope);
        identified[n] = found;
        if (!found.parts) continue;
        kernel.digestKey(this.#keySeed, found.parts, digests, 4 * n);
      }
      if (digests[4 * n + 3]! > limits.keyBytes) throw keyTooLong(places.at(first + misses[n]!), limits.keyBytes);
    }
    ground.table.fetch(digests, 0, digests.length, 4);
    const rows = new Int32Array(misses.length);
    for (let n = 0; n < rows.length; n++)
      rows[n] = identified[n] && !identified[n]!.parts ? -1 : ground.table.findOrAdd(digests, 4 * n);
    return { rows, identified };
  }

  /** The first record with its key. */
  #decide(hashed: Hashed, i: number, row: number, known: Known | undefined, found: Identified | undefined): void {
    const scan = this.#scan;
    const { rows } = scan.ground.table;
    const after = storedAt(hashed, i);
    const flags = rows[row + FLAGS]!;
    rows[row + USER] = hashed.first + i;
    copyWords(hashed.fingerprints, 4 * i, rows, row, 4);
    if (!known) {
      scan.stager.stage(rows, row, { op: 'add', inDoubt: false, before: null, after, note: undefined });
      return;
    }
    scan.matched++;
    const resend = (flags & RESEND) !== 0 && !scan.adopting;
    const verdict =
      flags & MARKED || resend
        ? scan.judge.settle(known.committed, after, known.mark ?? { doubts: [] }, resend)
        : scan.judge.compare(known.committed!, after, found?.record);
    if (verdict) {
      scan.stager.stage(rows, row, verdict);
    } else {
      scan.unchanged++;
      scan.stager.refresh(rows, row);
      if (known.mark) scan.settled.push(known.digest!);
    }
  }

  /** A record whose key was seen before. It counts once if its values are equal. */
  async #repeat(hashed: Hashed, i: number, row: number): Promise<void> {
    const { ground, judge, places, bad } = this.#scan;
    const seen = ground.table.rows[row + USER]!;
    if (seen < SKIPPED && sameFingerprint(ground.table.rows, row, hashed.fingerprints, 4 * i)) return;
    const stored = storedAt(hashed, i);
    const record = ground.layouts.parse(stored);
    const here = { place: places.at(hashed.first + i), stored };
    const key = judge.key.of(record);
    if (seen >= SKIPPED) return bad.rejectFollower(key, here, places.at(seen - SKIPPED));
    const there = { place: places.at(seen), stored: (await this.#versionAt(row)).after! };
    if (judge.comparer.changed(ground.layouts.parse(there.stored), record).length === 0) return;
    // Hits are marked before misses, so the record that was seen first may stand later.
    await (seen < hashed.first + i ? bad.rejectConflict(key, there, here) : bad.rejectConflict(key, here, there));
    await this.#setAside(row, seen);
  }

  async #skip(hashed: Hashed, i: number, row: number, fault: Fault): Promise<void> {
    const { bad, places } = this.#scan;
    await bad.reject(fault, { place: places.at(hashed.first + i), stored: storedAt(hashed, i) });
    if (row >= 0) await this.#setAside(row, hashed.first + i);
  }

  /** Leaves the key as the baseline has it, whatever another record of it has brought about. */
  async #setAside(row: number, number: number): Promise<void> {
    const scan = this.#scan;
    const { rows } = scan.ground.table;
    const seen = rows[row + USER]!;
    if (seen >= SKIPPED) return;
    rows[row + USER] = SKIPPED + number;
    if (seen === 0) scan.matched += rows[row + FLAGS]! & ABSENT ? 0 : 1;
    else if (scan.stager.hasStaged(addressAt(rows, row))) scan.stager.withdraw(await this.#versionAt(row));
    else scan.unchanged--;
  }

  async #versionAt(row: number): Promise<Version> {
    const { ground, stager } = this.#scan;
    return (await stager.read([addressAt(ground.table.rows, row)], ground.versions))[0]!;
  }
}

function storedAt({ batch: { bytes, spans }, layout }: Hashed, i: number): Stored {
  return { layout: layout.number, bytes, start: spans[2 * i]!, end: spans[2 * i + 1]! };
}

function spansOf({ spans, count }: RawBatch, some: readonly number[]): Uint32Array {
  if (some.length === count) return spans.subarray(0, 2 * count);
  const picked = new Uint32Array(2 * some.length);
  for (let n = 0; n < some.length; n++) copyWords(spans, 2 * some[n]!, picked, 2 * n, 2);
  return picked;
}
