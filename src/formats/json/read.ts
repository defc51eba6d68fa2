import type { FormatReader } from '../format-reader.ts';
import { INCOMPLETE, Scan, skipSpace } from '../scan.ts';
import { ArrayFinder } from './find-array.ts';
import { OPEN_OBJECT } from './tokens.ts';
import { JsonWalker } from './walker.ts';

/** Reads the objects of one array in a JSON document, or a sequence of objects. */
export const readJson: FormatReader = (input, profile, context) => {
  const scan = new Scan(input, context.limits);
  const finder = new ArrayFinder(scan, profile.records, context);
  const walker = new JsonWalker(scan, finder);
  let isFirstWindow = true;

  return scan.batches((bytes) => {
    if (isFirstWindow && profile.records === undefined && startsSequence(scan, bytes)) {
      finder.rootsAreRecords = true;
      context.detected({ format: 'json' });
    }
    const consumed = walker.walk(bytes);
    if (input.ended) finder.finish(isFirstWindow ? bytes : undefined);
    isFirstWindow = false;
    return consumed;
  });
};

function startsSequence(scan: Scan, bytes: Buffer): boolean {
  const start = skipSpace(bytes, 0);
  const end = bytes[start] === OPEN_OBJECT ? scan.endOfJson(start) : INCOMPLETE;
  return end !== INCOMPLETE && bytes[skipSpace(bytes, end)] === OPEN_OBJECT;
}
