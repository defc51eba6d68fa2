import type { ChangeFeed } from '../changes/engine.ts';
import type { StagedChange } from '../changes/staged-change.ts';
import type { Op } from '../core/change.ts';
import type { Codec, RawRecord } from '../formats/source.ts';
import { plainDelimiter } from '../formats/source.ts';
import { ByteSink } from './byte-sink.ts';
import { Columns, columnsOf } from './columns.ts';
import { csvLine } from './csv-line.ts';
import { isStrictlyQuoted, parseRaw } from './raw-record.ts';
import { RecordJson } from './record-json.ts';
import type { Chunk } from './writer.ts';

const COMMA = 0x2c;
const QUOTE = 0x22;
const NEWLINE = 0x0a;

/** The records of the three paths, a file for each. They are for machines, so no value is altered. */
export interface PathFiles {
  readonly names: Record<Op, string>;
  write(batch: readonly StagedChange[]): Record<Op, Chunk[]>;
  /** What is left: the headers, if no batch came. */
  end(): Record<Op, Chunk[]>;
}

interface PathFile {
  readonly sink: ByteSink;
  write(raw: RawRecord): void;
}

function perOp<T>(make: (op: Op) => T): Record<Op, T> {
  return { add: make('add'), update: make('update'), delete: make('delete') };
}

/** May preview the feed, and releases nothing. */
export async function createPathFiles(feed: ChangeFeed): Promise<PathFiles> {
  const { listing } = feed;
  const deleted = listing.columns && (await columnsOf(feed));
  const files = perOp((op) => (deleted ? csvFile(op === 'delete' ? deleted : new Columns(listing)) : jsonLinesFile()));
  const take = (): Record<Op, Chunk[]> => perOp((op) => files[op].sink.take());
  return {
    names: perOp((op) => `${op}.${deleted ? 'csv' : 'jsonl'}`),
    write(batch) {
      for (const change of batch) files[change.op].write((change.after ?? change.before)!);
      return take();
    },
    end: take,
  };
}

function jsonLinesFile(): PathFile {
  const sink = new ByteSink();
  const json = new RecordJson(sink, []);
  return {
    sink,
    write(raw) {
      json.record(raw);
      sink.byte(NEWLINE);
    },
  };
}

function csvFile(columns: Columns): PathFile {
  const sink = new ByteSink();
  if (columns.names.length > 0) sink.text(csvLine(columns.names));
  const copiable = new WeakMap<Codec, boolean>();
  let codec: Codec | undefined;
  let copies = false;

  function fits({ layout, columns: header }: Codec): boolean {
    if (plainDelimiter(layout) !== COMMA || header?.length !== columns.names.length) return false;
    return columns.fieldsOf(header).every((field, at) => field === header[at]);
  }

  function write(raw: RawRecord): void {
    if (raw.codec !== codec) {
      codec = raw.codec;
      copies = copiable.get(codec) ?? fits(codec);
      copiable.set(codec, copies);
    }
    if (copies && copyRow(raw, sink)) sink.byte(NEWLINE);
    else sink.text(csvLine(columns.cells(parseRaw(raw), codec.columns)));
  }

  return { sink, write };
}

/** Copies a row, unless it has a stray quote, which a strict reader would refuse. */
function copyRow(raw: RawRecord, sink: ByteSink): boolean {
  if (!sink.copy(raw, QUOTE) || isStrictlyQuoted(raw, COMMA)) return true;
  sink.at -= raw.end - raw.start;
  return false;
}
