import type { FormatContext } from '../format-reader.ts';
import type { InputWindow } from '../input/window.ts';
import type { Profile } from '../profile.ts';
import { Scan } from '../scan.ts';
import type { RawBatch } from '../source.ts';
import { ElementFinder } from './find-element.ts';
import { Outline } from './outline.ts';
import { XmlWalker } from './walker.ts';

/** Reads the elements at one path of an XML document. */
export async function* readXml(input: InputWindow, profile: Profile, context: FormatContext): AsyncGenerator<RawBatch> {
  const finder = new ElementFinder(input.name, profile.records, context);
  await finder.survey(input);
  context.detected({ format: 'xml', records: finder.path });

  const scan = new Scan(input, context.limits);
  const rest = new Outline(context.key);
  const walker = new XmlWalker(scan, finder.path, rest);
  yield* scan.batches((bytes) => {
    const consumed = walker.walk(bytes);
    if (input.ended) finder.finish(rest, walker.count);
    return consumed;
  });
}
