import type { FormatReader } from '../format-reader.ts';
import { Scan, skipSpace } from '../scan.ts';
import { jsonCodec } from './codec.ts';

/** Each line that is not blank is a record, so one broken line spoils no other. */
export const readJsonLines: FormatReader = (input, _profile, context) => {
  context.detected({ format: 'jsonl' });
  const scan = new Scan(input, context.limits);
  // A level takes two brackets, so a shorter line is either within the limit or does not parse.
  const shallowBytes = 2 * context.limits.nesting;

  return scan.batches((bytes) => {
    let start = nextRecord(bytes, 0);
    while (start < bytes.length) {
      const end = scan.endOfLine(start);
      if (end === bytes.length && !input.ended) break;
      if (end - start > shallowBytes) scan.endOfJson(start, end);
      scan.add(jsonCodec, start, end);
      scan.hasNoLineEndBefore(end);
      start = nextRecord(bytes, end);
    }
    return start;
  });
};

/** Files that were joined end to end have a byte-order mark at each seam. */
function nextRecord(bytes: Buffer, from: number): number {
  let at = skipSpace(bytes, from);
  while (at + 2 < bytes.length && bytes[at] === 0xef && bytes.readUInt16BE(at + 1) === 0xbbbf) {
    at = skipSpace(bytes, at + 3);
  }
  return at;
}
