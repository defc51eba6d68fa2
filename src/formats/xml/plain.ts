import { setField } from '../../core/value.ts';
import type { Attributes } from './names.ts';

/** Is told of an element's parts in order. */
export interface ElementHandler {
  enter(tag: string, attributes: Attributes): void;
  /** `literal` text is a CDATA section. */
  text(text: string, literal: boolean): void;
  leave(): void;
}

/** Controls, and what XML forbids outright. */
const FORBIDDEN = /[^\t\n\r\x20-\ufffd]/;
const NAME = /[A-Za-z_][\w.:-]*/y;
const ATTRIBUTE = /[ \t\n]+([A-Za-z_][\w.:-]*)=(?:"([^"<\t\n]*)"|'([^'<\t\n]*)')/y;
const TAG_END = /[ \t\n]*\/?>/y;
const ENTITIES: ReadonlyMap<string, string> = new Map(
  Object.entries({ amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" }),
);
const NO_ATTRIBUTES: Attributes = Object.freeze({});
const CDATA = '<![CDATA[';
const [SLASH, GREATER] = [0x2f, 0x3e];
const GIVE_UP = -1;

/**
 * Reads an element that is written the usual way: ASCII names, no comments, no instructions. At anything else, well
 * formed or not, it gives up with `false` and leaves the verdict to saxes, with which a record takes 1.6 times as long.
 */
export function readPlainElement(source: string, handler: ElementHandler): boolean {
  if (FORBIDDEN.test(source)) return false;
  const xml = source.includes('\r') ? source.replace(/\r\n?/g, '\n') : source;
  const needsCare = xml.includes('&') || xml.includes(']]>');
  const open: string[] = [];
  for (let at = 0; xml[at] === '<'; ) {
    at = readMarkup(xml, at, open, handler);
    if (at === GIVE_UP || open.length === 0) return at === xml.length;
    const next = xml.indexOf('<', at);
    if (next > at) {
      const written = xml.slice(at, next);
      const text = needsCare ? decode(written) : written;
      if (text === undefined) return false;
      handler.text(text, false);
      at = next;
    }
  }
  return false;
}

/** Gives the position after the tag or CDATA section at `at`. */
function readMarkup(xml: string, at: number, open: string[], handler: ElementHandler): number {
  if (xml.charCodeAt(at + 1) === SLASH) {
    const tag = open.pop();
    if (tag === undefined || !xml.startsWith(tag, at + 2)) return GIVE_UP;
    if (xml.charCodeAt(at + 2 + tag.length) !== GREATER) return GIVE_UP;
    handler.leave();
    return at + 3 + tag.length;
  }
  NAME.lastIndex = at + 1;
  if (NAME.test(xml)) return readStartTag(xml, xml.slice(at + 1, NAME.lastIndex), NAME.lastIndex, open, handler);
  const end = open.length > 0 && xml.startsWith(CDATA, at) ? xml.indexOf(']]>', at) : -1;
  if (end < 0) return GIVE_UP;
  handler.text(xml.slice(at + CDATA.length, end), true);
  return end + 3;
}

function readStartTag(xml: string, tag: string, from: number, open: string[], handler: ElementHandler): number {
  let end = from + 1;
  let attributes = NO_ATTRIBUTES;
  if (xml.charCodeAt(from) !== GREATER) {
    const found: Record<string, string> = {};
    ATTRIBUTE.lastIndex = TAG_END.lastIndex = from;
    for (let match = ATTRIBUTE.exec(xml); match; match = ATTRIBUTE.exec(xml)) {
      const value = decode(match[2] ?? match[3]!);
      if (value === undefined || Object.hasOwn(found, match[1]!)) return GIVE_UP;
      setField(found, match[1]!, value);
      TAG_END.lastIndex = ATTRIBUTE.lastIndex;
    }
    if (!TAG_END.test(xml)) return GIVE_UP;
    end = TAG_END.lastIndex;
    attributes = found;
  }
  handler.enter(tag, attributes);
  if (xml.charCodeAt(end - 2) === SLASH) handler.leave();
  else open.push(tag);
  return end;
}

/** The text with its references replaced; undefined if it has an unusual one, or the end of a CDATA section. */
function decode(written: string): string | undefined {
  if (written.includes(']]>')) return undefined;
  let text = '';
  let copied = 0;
  for (let at = written.indexOf('&'); at >= 0; at = written.indexOf('&', copied)) {
    const end = written.indexOf(';', at);
    const character = end < 0 ? undefined : characterOf(written.slice(at + 1, end));
    if (character === undefined) return undefined;
    text += written.slice(copied, at) + character;
    copied = end + 1;
  }
  return text + written.slice(copied);
}

function characterOf(reference: string): string | undefined {
  if (!/^#(\d+|x[\da-fA-F]+)$/.test(reference)) return ENTITIES.get(reference);
  const code = Number(`0${reference.slice(1)}`);
  return (code >= 0x20 && code < 0xd800) || code === 0x0a || code === 0x0d ? String.fromCharCode(code) : undefined;
}
