import { type Codec, MalformedRecord } from '../source.ts';
import type { Scope } from './names.ts';
import { type ElementHandler, readPlainElement } from './plain.ts';
import { RecordBuilder } from './record-builder.ts';
import { createParser, mendHint, XmlFault } from './syntax.ts';

/** Parses one element, in the scope of `namespaces`. */
export function xmlCodec(namespaces: Scope): Codec {
  return {
    layout: { kind: 'xml', namespaces },
    model: 'xml',
    columns: undefined,
    parse(bytes, start, end) {
      const xml = bytes.toString('utf8', start, end);
      let builder = new RecordBuilder(namespaces);
      if (readPlainElement(xml, builder)) return builder.fields();
      builder = new RecordBuilder(namespaces);
      readAnyElement(xml, builder);
      return builder.fields();
    },
  };
}

export function readAnyElement(xml: string, handler: ElementHandler): void {
  const parser = createParser();
  parser.on('opentag', ({ name, attributes }) => handler.enter(name, attributes));
  parser.on('closetag', () => handler.leave());
  parser.on('text', (text) => handler.text(text, false));
  parser.on('cdata', (text) => handler.text(text, true));
  try {
    parser.write(xml).close();
  } catch (error) {
    if (!(error instanceof XmlFault)) throw error;
    throw new MalformedRecord(`the record is not well-formed XML (${error.message})`, mendHint(error.message));
  }
}
