import { posix } from 'node:path';
import { DeltamarkError } from '../../core/errors.ts';
import { localName, type PartHandler, type Parts } from './part.ts';
import { type Style, styleOf, unescapeText } from './values.ts';
import { damagedWorkbook } from './zip.ts';

export interface Sheet {
  name: string;
  part: string;
  hidden: boolean;
}

export interface Workbook {
  parts: Parts;
  sheets: Sheet[];
  /** The texts that cells refer to by number. */
  strings: string[];
  styles: Style[];
  from1904: boolean;
}

/** In megabytes, unpacked. These parts are held in memory. */
const MOST_STRINGS = 256;
const MOST_OTHER = 64;

interface Relation {
  id: string | undefined;
  /** The last word of the relation's type, which the strict and the transitional schema share. */
  kind: string;
  part: string;
}

export async function openWorkbook(parts: Parts): Promise<Workbook> {
  const { archive } = parts;
  const main = (await relationsOf(parts, '')).find(({ kind }) => kind === 'officeDocument')?.part ?? 'xl/workbook.xml';
  if (!archive.has(main) || main.endsWith('.bin')) {
    const { input } = archive;
    throw new DeltamarkError('BAD_INPUT', `${input} is a zip archive of something other than an xlsx workbook.`, {
      hint: 'Unpack it, and give its files as inputs. If it is an .ods or .xlsb workbook, save it as .xlsx or CSV.',
      details: { input },
    });
  }
  const relations = await relationsOf(parts, main);
  const worksheets = new Map(relations.filter(({ kind }) => kind === 'worksheet').map(({ id, part }) => [id, part]));
  const workbook: Workbook = { parts, sheets: [], strings: [], styles: [], from1904: false };
  await parts.parse(main, MOST_OTHER, {
    open(name, attributes) {
      if (name === 'workbookPr' && /^(1|true)$/.test(attributes.date1904 ?? '')) workbook.from1904 = true;
      if (name !== 'sheet') return;
      const part = worksheets.get(Object.entries(attributes).find(([name]) => localName(name) === 'id')?.[1]);
      const hidden = (attributes.state ?? 'visible') !== 'visible';
      if (part !== undefined) workbook.sheets.push({ name: unescapeText(attributes.name ?? ''), part, hidden });
    },
  });
  if (workbook.sheets.length === 0) throw damagedWorkbook(archive.input, 'it has no worksheet');

  const partOf = (wanted: string): string | undefined =>
    [relations.find(({ kind }) => kind === wanted)?.part, `xl/${wanted}.xml`].find((part) => part && archive.has(part));
  const [strings, styles] = [partOf('sharedStrings'), partOf('styles')];
  if (strings) await parts.parse(strings, MOST_STRINGS, stringsHandler(workbook.strings));
  if (styles) await parts.parse(styles, MOST_OTHER, stylesHandler(workbook.styles));
  return workbook;
}

async function relationsOf(parts: Parts, owner: string): Promise<Relation[]> {
  const folder = posix.dirname(owner);
  const name = posix.join(folder, '_rels', `${posix.basename(owner)}.rels`);
  const relations: Relation[] = [];
  if (!parts.archive.has(name)) return relations;
  await parts.parse(name, MOST_OTHER, {
    open(element, { Id, Type = '', Target = '' }) {
      if (element !== 'Relationship') return;
      relations.push({ id: Id, kind: posix.basename(Type), part: posix.resolve('/', folder, Target).slice(1) });
    },
  });
  return relations;
}

/** Gathers the text of a string from its runs, without the reading aids that Japanese text carries. */
export class RichText {
  #text = '';
  #inText = false;
  #inReadingAid = false;

  open(name: string): void {
    if (name === 'rPh') this.#inReadingAid = true;
    this.#inText = name === 't' && !this.#inReadingAid;
  }

  text(text: string): void {
    if (this.#inText) this.#text += text;
  }

  close(name: string): void {
    if (name === 'rPh') this.#inReadingAid = false;
    this.#inText = false;
  }

  take(): string {
    const text = this.#text;
    this.#text = '';
    return unescapeText(text);
  }
}

function stringsHandler(strings: string[]): PartHandler {
  const rich = new RichText();
  return {
    open: (name) => rich.open(name),
    text: (text) => rich.text(text),
    close(name) {
      rich.close(name);
      if (name === 'si') strings.push(rich.take());
    },
  };
}

function stylesHandler(styles: Style[]): PartHandler {
  const codes = new Map<number, string | undefined>();
  let section = '';
  return {
    open(name, { numFmtId = '0', formatCode }) {
      const id = Number(numFmtId);
      if (name === 'numFmts' || name === 'cellXfs') section = name;
      else if (name === 'numFmt' && section === 'numFmts') codes.set(id, formatCode);
      else if (name === 'xf' && section === 'cellXfs') styles.push(styleOf(id, codes.get(id)));
    },
    close(name) {
      if (name === section) section = '';
    },
  };
}
