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
    let start = skipSpace(bytes, 0);
    while (start < bytes.length) {
      const end = scan.endOfLine(start);
      if (end === bytes.length && !input.ended) break;
      if (end - start > shallowBytes) scan.endOfJson(start, end);
      scan.add(jsonCodec, start, end);
      scan.hasNoLineEndBefore(end);
      start = skipSpace(bytes, end);
    }
    return start;
  });
};
