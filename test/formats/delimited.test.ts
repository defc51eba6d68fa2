import { describe, expect, test } from 'vitest';
import { readTable } from './support.ts';

const PARTS = [
  { id: '1', name: 'Nail, long', qty: '5' },
  { id: '2', name: 'Bolt', qty: '7' },
];
const CLEAN = 'id,name,qty\n1,"Nail, long",5\n2,Bolt,7\n';
const filler = (rows) => Array.from({ length: rows }, (_, n) => `${n + 10},Part number ${n},1\n`).join('');

describe.each([[['id']], [[]]])('with the key %j', (key) => {
  test.each([
    ['commas', CLEAN],
    ['semicolons', 'id;name;qty\n1;Nail, long;5\n2;Bolt;7\n'],
    ['tabs', 'id\tname\tqty\n1\tNail, long\t5\n2\tBolt\t7\n'],
    ['bars', 'id|name|qty\n1|Nail, long|5\n2|Bolt|7\n'],
    ['a sep= line', 'sep=^\r\nid^name^qty\n1^Nail, long^5\n2^Bolt^7\n'],
    ['spaces after delimiters', 'id, name, qty\n1, "Nail, long", 5\n2, Bolt, 7\n'],
    ['spaces in the records alone', 'id,name,qty\n1, "Nail, long", 5\n2, Bolt, 7\n'],
    ['spaces after a closing quote', 'id,name,qty\n1,"Nail, long" ,5\n2,Bolt,7\n'],
    ['CR', CLEAN.replaceAll('\n', '\r')],
    ['mixed line ends', 'id,name,qty\r\n1,"Nail, long",5\r2,Bolt,7\n'],
    ['no last line end', CLEAN.trimEnd()],
    ['a DOS end-of-file byte', `${CLEAN}\x1a`],
    ['blank rows', `\n,,\n${CLEAN.replace('\n2', '\n\n   \n,,\n"","",""\n2')},,\n\n`],
    ['a trailing empty column', CLEAN.replaceAll('\n', ',\n')],
    ['a delimiter after each record', CLEAN.replace(/\d\n/g, (end) => `${end[0]},\n`)],
    ['a delimiter after the header', CLEAN.replace('qty', 'qty,')],
    ['an empty first column', CLEAN.replace(/^(?=.)/gm, ',')],
    ['stray byte-order marks', '\ufeff"id",\ufeffname ,qty\n\ufeff"1","Nail, long",5\n2,Bolt,7\n'],
  ])('%s: the clean records and no notice', async (_, text) => {
    const expected = { columns: ['id', 'name', 'qty'], notices: [], malformed: [] };
    const result = await readTable(text, { key });
    expect(result).toMatchObject(expected);
    expect(result.records).toEqual(PARTS);
  });

  test.each([
    ['a title', `Stock report\n\n${CLEAN}`, 'rows-above-header'],
    ['a padded title', `Stock report,,\n,,\n${CLEAN}`, 'rows-above-header'],
    ['comments', `# Exported: 2024-01-05\n# Source; a, b, c, d\n${CLEAN}`, 'rows-above-header'],
    ['a totals row', `${CLEAN}Total,,12\n\n`, 'totals-row'],
    ['a repeated header', CLEAN.replace('\n2', '\n\ufeffid,name,qty\n2'), 'repeated-header'],
  ])('%s: the clean records and a notice', async (_, text, code) => {
    expect(await readTable(text, { key })).toMatchObject({ records: PARTS, codes: [code], malformed: [] });
  });
});

describe('the header', () => {
  test.each([
    ['group names', `Details,,Values\n${CLEAN}`],
    ['a note that names the key', `id,4711\nby,Kim\n${CLEAN}`],
    ['notes as wide as the table', `Exported:,2024-01-05,Kim\n${CLEAN}`],
  ])('is found by the key below %s', async (_, text) => {
    expect(await readTable(text, { key: ['ID'] })).toMatchObject({ records: PARTS, codes: ['rows-above-header'] });
  });

  test('is not taken from a record that holds the name of a missing key', async () => {
    const { columns } = await readTable('code,country\nde,Germany\nid,Indonesia\nfr,France\n', { key: ['id'] });
    expect(columns).toEqual(['code', 'country']);
  });

  test('stands on startLine, even below an open quote', async () => {
    const result = await readTable(`"Stock\nid,name,qty\n${CLEAN}`, { startLine: 3 });
    expect(result).toMatchObject({ records: PARTS, lines: [4, 5], notices: [], settings: { startLine: 3 } });
  });

  test('alone gives columns; an empty input gives none', async () => {
    expect(await readTable('id;name')).toMatchObject({ columns: ['id', 'name'], records: [] });
    expect(await readTable('')).toMatchObject({ columns: [], records: [] });
  });

  test('may be absent', async () => {
    const { records } = await readTable('7;1,5\n8;2,5\n', { header: false });
    expect(records).toEqual([
      { 1: '7', 2: '1,5' },
      { 1: '8', 2: '2,5' },
    ]);
  });

  test('numbers repeated names, and calls a column without a name by its position', async () => {
    const result = await readTable(',tag,tag,tag_2,Tag\n0,a,b,c,d\n');
    expect(result).toMatchObject({ columns: ['1', 'tag', 'tag_3', 'tag_2', 'Tag'], codes: ['duplicate-columns'] });
    expect(Object.values(result.records[0])).toEqual(['0', 'a', 'b', 'c', 'd']);
  });

  test('may name __proto__ and constructor', async () => {
    const { records } = await readTable('__proto__,constructor\na,b\n');
    expect(JSON.stringify(records)).toBe('[{"__proto__":"a","constructor":"b"}]');
  });
});

describe('quotes', () => {
  test('inside a cell are text, and keep rows apart', async () => {
    const { records } = await readTable('id,name\n1,5" nail\n2,"Bud" Smith\n3,7" nail\n');
    expect(records.map((record) => record.name)).toEqual(['5" nail', '"Bud" Smith', '7" nail']);
  });

  test('that are open at the end name their line', async () => {
    await expect(readTable('id,note\n1,"a\nb"\n2,"cut\noff')).rejects.toMatchObject({
      code: 'BAD_INPUT',
      details: { line: 4 },
    });
  });

  test('that swallow a row salvage nothing', async () => {
    const { malformed, records } = await readTable('id,name\n1,"Nail\n2,"Bolt"\n3,Nut\n');
    expect(malformed).toEqual([{ line: 2, reason: expect.stringContaining('quote'), salvaged: {} }]);
    expect(records).toEqual([{ id: '3', name: 'Nut' }]);
  });

  test('can be turned off', async () => {
    expect((await readTable('id\tname\n1\t"Nail\n', { quotes: false })).records).toEqual([{ id: '1', name: '"Nail' }]);
  });
});

describe('a ragged row', () => {
  test.each([
    ['3,Nut\n', { id: '3' }],
    ['3,Nut, small,4\n', { id: '3' }],
    ['3,Nut,4,\n', { id: '3' }],
    ['3\n', {}],
    ['3,Nut,44,Pin,9\n', {}],
    ['3,Nu', {}],
  ])('%j salvages %j', async (row, salvaged) => {
    const { malformed, records } = await readTable(CLEAN + row);
    expect(malformed).toEqual([{ line: 4, reason: expect.stringMatching(/cell|cut off/), salvaged }]);
    expect(records).toEqual(PARTS);
  });

  test('includes a late value in a column without a name', async () => {
    const { malformed } = await readTable(`id,name,qty,\n${filler(300).replaceAll('\n', ',\n')}9,Nut,1,late\n`);
    expect(malformed).toMatchObject([{ line: 302, reason: 'cell 4 holds a value, but its column has no name' }]);
  });
});

describe('a row named Total', () => {
  test.each([
    ['it is not the last', 'id,qty\na,1\nTotal,1\nb,2\n'],
    ['it is no sum', 'id,qty\nShell,10\nEsso,20\nTotal,17\n'],
    ['it has a key of its own', 'name,id\na,1\nb,2\nTotal,3\n'],
    ['it holds text', 'id,city,qty\na,Rome,1\nb,Oslo,2\nTotal,Paris,3\n'],
  ])('is a record if %s', async (_, text) => {
    const { records, notices } = await readTable(text, { key: ['id'] });
    expect([records.length, notices]).toEqual([3, []]);
  });

  test('is skipped if it is the sum, with decimal commas too', async () => {
    expect((await readTable('id;sum\na;1.000,5\nb;-2,25\nSumme;998,25\n')).codes).toEqual(['totals-row']);
  });

  test('follows totalsRow', async () => {
    expect((await readTable(`${CLEAN}Total,,12\n`, { totalsRow: false })).records.length).toBe(3);
    expect(await readTable(`${CLEAN}2 rows\n`, { totalsRow: true })).toMatchObject({
      records: PARTS,
      notices: [],
      malformed: [],
    });
  });

  test('is held back across batches without losing a record', async () => {
    const { records, lines, codes } = await readTable(`id,name,qty\n${'Total,,1\n'.repeat(70_000)}`);
    expect([records.length, codes]).toEqual([69_999, ['totals-row']]);
    expect(lines.every((line, index) => line === index + 2)).toBe(true);
  });
});

describe('the delimiter', () => {
  test('of a single column is not found in its values', async () => {
    expect((await readTable('id\na;b\nc|d\n', { key: ['id'] })).records).toEqual([{ id: 'a;b' }, { id: 'c|d' }]);
  });

  test('gets a notice where two fit', async () => {
    expect((await readTable('a,b;c\n1,2;3\n')).codes).toEqual(['ambiguous-delimiter']);
    expect(await readTable('a,b;c\n1,2;3\n', { delimiter: 'comma' })).toMatchObject({
      columns: ['a', 'b;c'],
      codes: [],
    });
  });

  test.each(['', '"', '||', '\n'])('cannot be %j', async (delimiter) => {
    await expect(readTable(CLEAN, { delimiter })).rejects.toMatchObject({ code: 'USAGE' });
  });
});

test.each([
  ['a long row', `id\n1\n${'x'.repeat(101)}\n2\n`, { recordBytes: 100 }, 3],
  ['a quote that never closes', `id,name,qty\n1,"a\n${filler(20_000)}`, { recordBytes: 1000 }, 2],
  ['many columns', 'a,b,c,d\n1,2,3,4\n', { columns: 3 }, 1],
])('%s is refused at its limit', async (_, text, limits, line) => {
  const details = { line, limit: Object.keys(limits)[0] };
  await expect(readTable(text, { limits })).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED', details });
});
