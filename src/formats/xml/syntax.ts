import { SaxesParser } from 'saxes';
import { escapeControls } from '../../core/text.ts';

export type Parser = SaxesParser<{ position: false; xmlns: false }>;

/** XML that is not well formed. The message is a clause without a place. */
export class XmlFault extends Error {
  /** Counted from 1 in what the parser was given. */
  readonly line: number;

  constructor(reason: string, line: number) {
    super(reason);
    this.line = line;
  }
}

/** The way forward for what the parser found. */
export function mendHint(fault: string): string {
  if (fault.includes('only one root')) return 'Put one element around the records, or give each document as an input.';
  if (fault === 'disallowed character') return 'XML allows no control characters. Remove them at the source.';
  if (fault === 'undefined entity') return 'XML knows no HTML entities. Write the character, or its number: &#160;.';
  return 'Correct the XML at its source. In text, & must be written &amp; and < must be &lt;.';
}

/** A parser that throws `XmlFault`. It knows only the five entities of XML itself, and never fetches anything. */
export function createParser(): Parser {
  const parser: Parser = new SaxesParser({ position: false, xmlns: false });
  parser.on('error', ({ message }) => {
    throw new XmlFault(escapeControls(message.replace(/\.$/, '').slice(0, 200)), parser.line);
  });
  return parser;
}
