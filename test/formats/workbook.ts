import { zip } from '../support/zip.mjs';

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
