// How soon, and in how much memory, an input past a limit is refused.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateRawSync, gzipSync } from 'node:zlib';
import { zip } from '../../test/support/zip.mjs';
import { DELTAMARK, PROBE } from '../paths.mjs';
import { count, megabytes } from '../report.mjs';

const MOST_SECONDS = 2;
const MOST_BYTES = 300e6;
const LARGE = 100e6;

const endless = (head, repeated) => Buffer.concat([Buffer.from(head), Buffer.alloc(LARGE, repeated)]);
const XML_HEAD = '<all><r><id>1</id></r><r><id>2</id></r><r>';

function entityExpansion() {
  const levels = Array.from({ length: 9 }, (_, level) => `<!ENTITY e${level + 1} "${`&e${level};`.repeat(10)}">`);
  return `<!DOCTYPE all [<!ENTITY e0 "text">${levels.join('')}]><all><r><id>&e9;</id></r></all>`;
}

/** A workbook whose sheet unpacks to 500 MB, and says that it unpacks to `statedBytes`. */
function oversizedSheet(statedBytes) {
  const sheet = Buffer.concat([Buffer.from('<worksheet><sheetData>'), Buffer.alloc(500e6, '<row/>')]);
  return zip({
    'xl/workbook.xml': '<workbook><sheets><sheet name="a" id="1"/></sheets></workbook>',
    'xl/_rels/workbook.xml.rels':
      '<Relationships><Relationship Id="1" Type="worksheet" Target="a.xml"/></Relationships>',
    'xl/a.xml': { packed: deflateRawSync(sheet), size: statedBytes ?? sheet.length },
  });
}

/** A label, the input, and what the refusal must say. */
const INPUTS = [
  ['A key of 1 MB', () => `id,a\n${'k'.repeat(1e6)},1\n`, /key.*limit/],
  ['A CSV row of 100 MB', () => endless('id,a\n1,', 'x'), /larger than the limit/],
  ['A quote that never closes', () => endless('id,a\n1,"', 'x,y\n'), /larger than the limit/],
  ['A gzip file of one 100 MB row', () => gzipSync(endless('id,a\n1,', 'x')), /larger than the limit/],
  ['5,000,000 columns', () => `id${',x'.repeat(5e6)}\n`, /limit of 10,?000 columns/],
  ['A JSON record of 100 MB', () => endless('[{"id":"', 'x'), /larger than the limit/],
  ['A JSON line of 100 MB', () => endless('{"id":1}\n{"id":"', 'x'), /larger than the limit/],
  ['An XML record of 100 MB', () => endless(XML_HEAD, '<a>x</a>'), /larger than the limit/],
  ['JSON nested without end', () => endless('[{"id":', '['), /nested deeper/],
  ['XML nested without end', () => endless(XML_HEAD, '<a>'), /nested deeper/],
  ['XML entities that expand to 4 GB', entityExpansion, /declares entities/],
  ['A zipped sheet of 500 MB', () => oversizedSheet(), /more than the limit/],
  ['The same, stating a size of 15 MB', () => oversizedSheet(15e6), /stated size/],
];

function limits({ dir }) {
  return INPUTS.map(([label, content, expected]) => {
    const path = join(dir, 'input');
    writeFileSync(path, content());
    const args = ['--require', PROBE, DELTAMARK, 'changes', path, '-c', 'limits', '-k', 'id'];
    const start = performance.now();
    const { status, output } = spawnSync(process.execPath, [...args, '--store', join(dir, 'ledger.db')], {
      stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
      encoding: 'utf8',
    });
    const ms = performance.now() - start;
    rmSync(path);
    assert.match(output[2], expected);
    assert.equal(status, 3);
    const { cpu, memory } = JSON.parse(output[3]);
    return {
      label,
      figure: `refused in ${count(ms)} ms (${count(cpu * 1000)} ms of CPU) and ${megabytes(memory)}`,
      target: `${MOST_SECONDS} s, ${megabytes(MOST_BYTES)}`,
      met: ms <= MOST_SECONDS * 1000 && memory <= MOST_BYTES,
    };
  });
}

export const cases = { limits };
