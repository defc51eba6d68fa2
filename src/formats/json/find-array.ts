import { listOf, quote } from '../../core/text.ts';
import { type Fields, isFields } from '../../core/value.ts';
import type { FormatContext } from '../format-reader.ts';
import { holdsKey, RecordPathErrors } from '../record-path.ts';
import { INCOMPLETE, type Scan, skipSpace } from '../scan.ts';
import { jsonCodec } from './codec.ts';
import { Paging } from './paging.ts';
import { COMMA, OPEN_OBJECT, tryJson } from './tokens.ts';

/** How many of an array's first records are searched for the key. */
const SAMPLE_RECORDS = 20;
const MOST_LISTED = 100;
const KEYED_HINT = "If they are the values of an object, make an array of them, as with jq '[.[]]'.";

/**
 * Decides, while a document is walked, which array holds the records: the one at the given path, else the root,
 * else the only array of objects that have the key. Paths start with a slash here, and the root's is empty.
 */
export class ArrayFinder {
  /** The document is a sequence of objects, as `jq '.[]'` writes. */
  rootsAreRecords = false;
  readonly #scan: Scan;
  readonly #context: FormatContext;
  readonly #errors: RecordPathErrors;
  readonly #given: string | undefined;
  #chosen: string | undefined;
  readonly #rivals = new Set<string>();
  /** The arrays of objects that were not chosen, each with the fields of its first object. */
  readonly #others = new Map<string, string[]>();
  readonly #empty = new Set<string>();
  readonly #paging = new Paging();
  #rootHasKey = false;
  #roots = 0;
  #matches = 0;

  constructor(scan: Scan, records: string | undefined, context: FormatContext) {
    this.#scan = scan;
    this.#context = context;
    this.#errors = new RecordPathErrors(scan.input.name);
    this.#given = records === undefined ? undefined : `/${records}`.replace(/^\/+/, '/').replace(/\/$/, '');
  }

  /** Pages of a response, one after the other, each with its records at the given path. */
  get takesSeveralRoots(): boolean {
    return this.rootsAreRecords || this.#given !== undefined;
  }

  /** Several such arrays in a row are pages too. */
  get rootHoldsRecords(): boolean {
    return this.#chosen === '';
  }

  /** Is told of the root and of each property's value outside the records, perhaps twice for a scalar. */
  sawValue(path: string, isArray: boolean, repeats: boolean, at: number): 'records' | 'other' | 'unasked' {
    if (path === '' && this.#roots++ > 0) this.#checkPage();
    this.#paging.saw(path, () => this.#scan.input.bytes.toString('latin1', at, at + 32));
    if (path === this.#given || (path === '' && isArray && this.#given === undefined)) {
      if (!isArray) {
        const reason = `the value at ${quote(path.slice(1) || '/')} is not an array`;
        throw this.#scan.error(at, reason, `Point --records at the array that holds the records. ${KEYED_HINT}`);
      }
      if (this.#matches++ > 0 && !repeats) throw this.#twice(path, at);
      this.#choose(path);
      return 'records';
    }
    if (path === this.#chosen) throw this.#twice(path, at);
    if (path.lastIndexOf('/') === 0) this.#rootHasKey ||= holdsKey([path.slice(1)], this.#context.key);
    return isArray && (!repeats || this.#given !== undefined) ? 'unasked' : 'other';
  }

  sawEmptyArray(path: string): void {
    if (this.#empty.size < MOST_LISTED) this.#empty.add(path);
  }

  /** Whether the array whose first object is at `first` holds the records; undefined if that object is not whole yet. */
  considerArray(path: string, first: number): boolean | undefined {
    const { key } = this.#context;
    const sample = this.#given === undefined ? this.#sample(first) : [];
    if (sample === undefined) return undefined;
    const fits = key.length === 0 || sample.length === 0 || sample.some((names) => holdsKey(names, key));
    if (this.#given !== undefined || !fits) {
      if (this.#others.size < MOST_LISTED) this.#others.set(path, sample[0] ?? []);
      return false;
    }
    if (this.#chosen === undefined) this.#choose(path);
    else if (this.#rivals.size < MOST_LISTED) this.#rivals.add(path);
    return this.#rivals.size === 0;
  }

  /** Call at the document's end. `whole` is its text, if one window held it all. */
  finish(whole: Buffer | undefined): void {
    const { key } = this.#context;
    const others = relative(this.#others.keys());
    if (this.rootsAreRecords) return;
    if (this.#chosen !== undefined) this.#noticeNextPage();
    if (this.#given !== undefined) this.#checkPage();
    else if (this.#rivals.size > 0) throw this.#errors.ambiguous(relative([this.#chosen!, ...this.#rivals]));
    else if (this.#chosen !== undefined) this.#noticePassedOver(others);
    else if (this.#rootHasKey && whole) this.#takeRoot(whole);
    else if (others.length > 0) throw this.#errors.keyless(key, others, [...this.#others.values()][0]!);
    else if (this.#empty.size > 0) this.#takeEmpty();
    else throw this.#errors.none('array of objects');
  }

  #choose(path: string): void {
    if (this.#chosen === undefined) this.#context.detected({ format: 'json', records: path.slice(1) || undefined });
    this.#chosen = path;
  }

  #noticeNextPage(): void {
    const evidence = this.#paging.evidence(this.#scan.records);
    if (evidence === undefined) return;
    const message =
      `${this.#scan.input.name} looks like one page of a longer list, since ${evidence}. ` +
      'Records on other pages count as deleted: give all pages, or pass --partial.';
    this.#context.notice({ code: 'more-pages', message });
  }

  #checkPage(): void {
    if (this.#matches === 0) {
      throw this.#errors.wrong(this.#given!.slice(1), relative([...this.#others.keys(), ...this.#empty]));
    }
    this.#matches = 0;
  }

  #noticePassedOver(others: readonly string[]): void {
    const chosen = this.#chosen!.slice(1);
    if (others.length > 0) this.#context.notice(this.#errors.passedOver(chosen, others));
    if (this.#rootHasKey) {
      const message =
        `${this.#scan.input.name}: the records were taken from ${quote(chosen)}, though the outer object has the ` +
        'key too. Confirm that with --records, or read the object as one record with --input-format jsonl.';
      this.#context.notice({ code: 'records-chosen', message });
    }
  }

  /** An error reply with an empty list of warnings looks just like this. */
  #takeEmpty(): void {
    this.#context.detected({ format: 'json' });
    this.#context.notice(this.#errors.takenAsEmpty(relative(this.#empty)));
  }

  #takeRoot(whole: Buffer): void {
    if (this.#empty.size > 0) {
      const arrays = listOf(relative(this.#empty).map((path) => quote(path)));
      const reason = `the outer object could be one record, or hold an empty list of records at ${arrays}`;
      throw this.#scan.error(0, reason, 'Name the list with --records, or read one record with --input-format jsonl.');
    }
    this.#context.detected({ format: 'json' });
    this.#scan.add(jsonCodec, skipSpace(whole, 0), whole.lastIndexOf('}') + 1);
  }

  #twice(path: string, at: number): Error {
    return this.#scan.error(at, `the property ${quote(path.slice(1))} appears twice`, 'Remove one of the two.');
  }

  /** The field names of the first objects that parse. */
  #sample(first: number): string[][] | undefined {
    const { bytes } = this.#scan.input;
    const sample: Fields[] = [];
    for (let at = first, tried = 0; bytes[at] === OPEN_OBJECT && tried < SAMPLE_RECORDS; tried++) {
      const end = this.#scan.endOfJson(at);
      if (end === INCOMPLETE && tried === 0) return undefined;
      if (end === INCOMPLETE) break;
      const record = tryJson(bytes, at, end);
      if (isFields(record)) sample.push(record);
      const comma = skipSpace(bytes, end);
      at = bytes[comma] === COMMA ? skipSpace(bytes, comma + 1) : bytes.length;
    }
    return sample.map((record) => Object.keys(record));
  }
}

function relative(paths: Iterable<string>): string[] {
  return Array.from(paths, (path) => path.slice(1) || '/');
}
