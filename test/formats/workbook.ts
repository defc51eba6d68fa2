import { crc32, deflateRawSync } from 'node:zlib';

/** A zip archive of `{ name: content }`. Content may be `{ packed, size }`, to state any size. */
export function zip(files, { stored = false, zip64 = false } = {}) {
  const bodies = [];
  const directory = [];
  let offset = 0;
  for (const [name, content] of Object.entries(files)) {
    const plain = Buffer.from(content.packed ? '' : content);
    const { packed = stored ? plain : deflateRawSync(plain), size = plain.length } = content;
    const common = Buffer.alloc(26);
    common.writeUInt16LE(45, 0);
    common.writeUInt16LE(stored ? 0 : 8, 4);
    common.writeUInt32LE(crc32(plain), 10);
    common.writeUInt32LE(zip64 ? 0xffffffff : packed.length, 14);
    common.writeUInt32LE(zip64 ? 0xffffffff : size, 18);
    common.writeUInt16LE(name.length, 22);
    common.writeUInt16LE(zip64 ? 20 : 0, 24);
    const sizes = Buffer.from(BigUint64Array.of(BigInt(size), BigInt(packed.length)).buffer);
    const tail = Buffer.concat([Buffer.from(name), ...(zip64 ? [Buffer.of(1, 0, 16, 0), sizes] : [])]);
    const place = Buffer.alloc(14);
    place.writeUInt32LE(offset, 10);
    bodies.push(Buffer.concat([Buffer.from('PK\x03\x04'), common, tail, packed]));
    directory.push(Buffer.concat([Buffer.from('PK\x01\x02\x2d\0'), common, place, tail]));
    offset += bodies.at(-1).length;
  }
  const end = Buffer.from(`PK\x05\x06${'\0'.repeat(18)}`);
  end.writeUInt16LE(directory.length, 8);
  end.writeUInt16LE(directory.length, 10);
  end.writeUInt32LE(Buffer.concat(directory).length, 12);
  end.writeUInt32LE(offset, 16);
  return Buffer.concat([...bodies, ...directory, end]);
}

const MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"';
const RELATIONS = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
const xmlText = (text) => text.replace(/[&<>"\r]/g, (char) => `&#${char.charCodeAt(0)};`);
const relations = (list) =>
  `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">${list
    .map(([kind, target], n) => `<Relationship Id="r${n}" Type="${RELATIONS}/${kind}" Target="${target}"/>`)
    .join('')}</Relationships>`;

/** The parts of a workbook of `{ sheet: rows }`. A cell is text, null, `{ v, format }`, or `{ t, xml }`. */
export function workbookParts(sheets, { from1904 = false, hidden = [] } = {}) {
  const strings = [];
  const formats = [0];
  const cellXml = (cell, place) => {
    if (cell === null) return '';
    if (typeof cell === 'string') return `<c r="${place}" t="s"><v>${strings.push(cell) - 1}</v></c>`;
    const style = cell.format === undefined ? 0 : formats.push(cell.format) - 1;
    return `<c r="${place}" s="${style}" t="${cell.t ?? 'n'}">${cell.xml ?? `<v>${cell.v}</v>`}</c>`;
  };
  const rowXml = (cells, row) =>
    `<row r="${row + 1}">${cells.map((cell, n) => cellXml(cell, String.fromCharCode(65 + n) + (row + 1))).join('')}</row>`;
  const names = Object.keys(sheets);
  const parts = Object.fromEntries(
    names.map((name, n) => [
      `xl/worksheets/sheet${n + 1}.xml`,
      `<worksheet ${MAIN}><sheetData>${sheets[name].map(rowXml).join('')}</sheetData></worksheet>`,
    ]),
  );
  const sheetList = names.map(
    (name, n) =>
      `<sheet name="${name}" sheetId="${n + 1}" r:id="r${n}"${hidden.includes(name) ? ' state="hidden"' : ''}/>`,
  );
  const codes = formats.map((code, n) =>
    typeof code === 'string' ? `<numFmt numFmtId="${200 + n}" formatCode="${xmlText(code)}"/>` : '',
  );
  const styles = formats.map((code, n) => `<xf numFmtId="${typeof code === 'string' ? 200 + n : code}"/>`);
  return {
    '_rels/.rels': relations([['officeDocument', 'xl/workbook.xml']]),
    'xl/workbook.xml': `<workbook ${MAIN} xmlns:r="${RELATIONS}"><workbookPr date1904="${Number(from1904)}"/><sheets>${sheetList.join('')}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': relations([
      ...names.map((_, n) => ['worksheet', `worksheets/sheet${n + 1}.xml`]),
      ['sharedStrings', '/xl/sharedStrings.xml'],
      ['styles', 'styles.xml'],
    ]),
    'xl/sharedStrings.xml': `<sst ${MAIN}>${strings.map((text) => `<si><t xml:space="preserve">${xmlText(text)}</t></si>`).join('')}</sst>`,
    'xl/styles.xml': `<styleSheet ${MAIN}><numFmts>${codes.join('')}</numFmts><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs>${styles.join('')}</cellXfs></styleSheet>`,
    ...parts,
  };
}

export const workbook = (sheets, options = {}) => zip(workbookParts(sheets, options), options);
