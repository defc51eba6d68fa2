import type { StagedChange } from '../changes/staged-change.ts';
import { stringifyJson } from '../core/json.ts';
import type { Codec, RawRecord } from '../formats/source.ts';
import { plainDelimiter } from '../formats/source.ts';
import type { ByteSink } from './byte-sink.ts';
import { parseRaw } from './raw-record.ts';
import { RowJson } from './row-json.ts';

const NULL = Buffer.from('null');
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;

/** Writes records and keys as compact JSON, parsing only where the bytes will not do. */
export class RecordJson {
  readonly #sink: ByteSink;
  readonly #key: readonly string[];
  readonly #rows = new WeakMap<Codec, RowJson | null>();

  constructor(sink: ByteSink, key: readonly string[]) {
    this.#sink = sink;
    this.#key = key;
  }

  record(raw: RawRecord | null): void {
    const sink = this.#sink;
    if (raw === null) sink.piece(NULL);
    else if (raw.codec.layout.kind === 'json') copyCompact(raw, sink);
    else if (!this.#rowsOf(raw.codec)?.writeRecord(raw, sink)) sink.text(stringifyJson(parseRaw(raw).fields));
  }

  key(change: StagedChange): void {
    const raw = (change.after ?? change.before)!;
    if (!this.#rowsOf(raw.codec)?.writeKey(raw, this.#sink)) this.#sink.text(stringifyJson(change.key()));
  }

  #rowsOf(codec: Codec): RowJson | null {
    let rows = this.#rows.get(codec);
    if (rows === undefined) {
      const delimiter = plainDelimiter(codec.layout);
      rows = delimiter === undefined ? null : new RowJson(codec.columns!, delimiter, this.#key);
      this.#rows.set(codec, rows);
    }
    return rows;
  }
}

/** Copies JSON without the space between its tokens, so that numbers keep their spelling. */
function copyCompact({ bytes: json, start, end }: RawRecord, sink: ByteSink): void {
  sink.reserve(end - start);
  const { bytes } = sink;
  let at = sink.at;
  let inString = false;
  for (let read = start; read < end; read++) {
    const byte = json[read]!;
    if (byte <= SPACE && !inString) continue;
    bytes[at++] = byte;
    if (byte === QUOTE) inString = !inString;
    else if (byte === BACKSLASH) bytes[at++] = json[++read]!;
  }
  sink.at = at;
}
