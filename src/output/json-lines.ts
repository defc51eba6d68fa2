import type { ChangeListing, StagedChange } from '../changes/staged-change.ts';
import type { Op } from '../core/change.ts';
import { ByteSink } from './byte-sink.ts';
import { RecordJson } from './record-json.ts';
import type { ChangeWriter, WriterOptions } from './writer.ts';

const BEFORE = Buffer.from(',"before":');
const AFTER = Buffer.from(',"after":');

function perOp(text: (op: Op) => string): Record<Op, Buffer> {
  return { add: Buffer.from(text('add')), update: Buffer.from(text('update')), delete: Buffer.from(text('delete')) };
}

function linesWriter(sink: ByteSink, writeLine: (change: StagedChange) => void): ChangeWriter {
  return {
    full: false,
    start: () => [],
    write(batch) {
      for (const change of batch) writeLine(change);
      return sink.take();
    },
    end: () => [],
  };
}

/** The properties that not every change has, each after a comma. */
function optionalProperties({ op, changed, id, inDoubt }: StagedChange): string {
  return (
    (op === 'update' ? `,"changed":${JSON.stringify(changed)}` : '') +
    (id === undefined ? '' : `,"id":${JSON.stringify(id)}`) +
    (inDoubt ? ',"inDoubt":true' : '')
  );
}

/** One change a line, as the library gives it. */
export function jsonLinesWriter({ key }: ChangeListing): ChangeWriter {
  const sink = new ByteSink();
  const json = new RecordJson(sink, key);
  const openings = perOp((op) => `{"op":"${op}","key":`);
  return linesWriter(sink, (change) => {
    sink.piece(openings[change.op]);
    json.key(change);
    sink.piece(BEFORE);
    json.record(change.before);
    sink.piece(AFTER);
    json.record(change.after);
    sink.text(`${optionalProperties(change)}}\n`);
  });
}

const DEBEZIUM_OPS = { add: 'c', update: 'u', delete: 'd' } as const;

/** The value of a Debezium change event, without a schema. The key and the id, which have no place there, are in `source`. */
export function debeziumWriter({ key }: ChangeListing, options: WriterOptions): ChangeWriter {
  const sink = new ByteSink();
  const json = new RecordJson(sink, key);
  const now = options.now ?? Date.now();
  const origin = { connector: 'deltamark', name: options.collection ?? 'diff', ts_ms: now, run: options.run };
  const opening = Buffer.from('{"before":');
  const source = Buffer.from(`,"source":${JSON.stringify(origin).slice(0, -1)},"key":`);
  const closings = perOp((op) => `},"op":"${DEBEZIUM_OPS[op]}","ts_ms":${now}}\n`);
  return linesWriter(sink, (change) => {
    sink.piece(opening);
    json.record(change.before);
    sink.piece(AFTER);
    json.record(change.after);
    sink.piece(source);
    json.key(change);
    sink.text(optionalProperties(change));
    sink.piece(closings[change.op]);
  });
}
