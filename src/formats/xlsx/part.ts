import { SaxesParser } from 'saxes';
import { codeOf } from '../../core/errors.ts';
import type { Limits } from '../../core/limits.ts';
import { quote } from '../../core/text.ts';
import { type Archive, damagedWorkbook, oversizedWorkbook } from './zip.ts';

export type Attributes = Record<string, string | undefined>;

/** Gets names without their prefix, which programs choose freely. */
export interface PartHandler {
  open?(name: string, attributes: Attributes): void;
  text?(text: string): void;
  close?(name: string): void;
}

export function localName(name: string): string {
  return name.slice(name.indexOf(':') + 1);
}

/** The XML parts of a workbook. */
export class Parts {
  readonly archive: Archive;
  readonly limits: Limits;

  constructor(archive: Archive, limits: Limits) {
    this.archive = archive;
    this.limits = limits;
  }

  async parse(name: string, mostMegabytes: number, handler: PartHandler): Promise<void> {
    for await (const _ of this.stream(name, mostMegabytes, handler));
  }

  /** Parses a part, and pauses after each chunk so that the caller can pass on what `handler` gathered. */
  async *stream(name: string, mostMegabytes: number, handler: PartHandler): AsyncGenerator<void> {
    const { input } = this.archive;
    const { nesting, recordBytes } = this.limits;
    const parser = new SaxesParser();
    let depth = 0;
    let sinceTag = 0;
    parser.on('error', (error) => {
      throw damagedWorkbook(input, `its part ${quote(name)} is not well-formed XML`, error);
    });
    parser.on('opentag', (tag) => {
      sinceTag = 0;
      if (++depth > nesting)
        throw oversizedWorkbook(input, `${quote(name)} nests deeper than the limit of ${nesting} levels`);
      handler.open?.(localName(tag.name), tag.attributes as Attributes);
    });
    parser.on('closetag', (tag) => {
      depth--;
      handler.close?.(localName(tag.name));
    });
    if (handler.text) {
      parser.on('text', handler.text);
      parser.on('cdata', handler.text);
    }

    let decoder: InstanceType<typeof TextDecoder> | undefined;
    try {
      for await (const chunk of this.archive.read(name, mostMegabytes)) {
        decoder ??= new TextDecoder(chunk[0] === 0xff ? 'utf-16le' : chunk[0] === 0xfe ? 'utf-16be' : 'utf-8', {
          fatal: true,
        });
        if (sinceTag > recordBytes) {
          throw oversizedWorkbook(input, `${quote(name)} holds a text longer than the limit of ${recordBytes} bytes`);
        }
        sinceTag += chunk.length;
        parser.write(decoder.decode(chunk, { stream: true }));
        yield;
      }
      parser.write(decoder?.decode() ?? '').close();
    } catch (error) {
      if (codeOf(error) !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw error;
      throw damagedWorkbook(input, `its part ${quote(name)} holds damaged text`, error);
    }
  }
}
