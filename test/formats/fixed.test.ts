import { describe, expect, test } from 'vitest';
import { readFixed } from '../../src/formats/fixed/read.ts';
import { readTable } from './support.ts';

const fields = [
  { name: 'id', start: 1, length: 3 },
  { name: 'name', start: 5, length: 6 },
  { name: 'qty', start: 11, length: 3 },
];
const read = (text, options = {}) => readTable(text, { reader: readFixed, fields, ...options });
const CLEAN = '001 "Nail   5\n002 Bolt   17\n';
const PARTS = [
  { id: '001', name: '"Nail', qty: '5' },
  { id: '002', name: 'Bolt', qty: '17' },
];

test.each([
  ['LF', CLEAN, {}],
  ['CRLF and blank lines', `\r\n${CLEAN.replaceAll('\n', '\r\n  \r\n')}`, {}],
  ['no last line end', CLEAN.trimEnd(), {}],
  ['a header', `ID  NAME  QTY\n${CLEAN}`, { header: true }],
  ['a title', `Stock\n\n${CLEAN}`, { startLine: 3 }],
  ['no line ends', CLEAN.replaceAll('\n', ''), { recordLength: 13, pieceBytes: 5 }],
])('a file with %s gives its fields without their padding', async (_, text, options) => {
  expect(await read(text, options)).toMatchObject({ records: PARTS, notices: [], malformed: [] });
});

test('an empty file has columns', async () => {
  expect(await read('')).toMatchObject({ records: [], columns: ['id', 'name', 'qty'] });
});

describe('positions', () => {
  test('count characters', async () => {
    expect((await read(`${CLEAN}003 é𝄞      9\n`)).records[2]).toEqual({ id: '003', name: 'é𝄞', qty: '9' });
  });

  test('must be settled where a line was padded by bytes', async () => {
    const text = `${CLEAN}003 éé  999\n`;
    await expect(read(text)).rejects.toMatchObject({
      details: { line: 3 },
      hint: expect.stringContaining('positions'),
    });
    expect((await read(text, { positions: 'bytes' })).records[2]).toEqual({ id: '003', name: 'éé', qty: '999' });
  });

  test('in bytes never cut a character', async () => {
    expect((await read('003 aaaaaé 9\n', { positions: 'bytes' })).malformed).toMatchObject([{ line: 1 }]);
  });
});

describe('a line of another length', () => {
  test.each(['003 Long nails  9\n', '003 Nut\n'])('gets a notice: %j', async (line) => {
    const { records, notices } = await read(CLEAN + line);
    expect(records.length).toBe(3);
    expect(notices).toEqual([{ code: 'uneven-lines', message: expect.stringContaining('line 3') }]);
  });

  test('is fine if it only has more padding', async () => {
    expect((await read(`${CLEAN}003 Nut     9   \n`)).notices).toEqual([]);
  });

  test('is cut off if the file ends in it', async () => {
    expect(await read(`${CLEAN}003 Nu`)).toMatchObject({ records: PARTS, malformed: [{ line: 3, salvaged: {} }] });
  });
});

describe('a file without line ends', () => {
  test('is not silently read as one record', async () => {
    expect((await read(CLEAN.replaceAll('\n', ''))).codes).toEqual(['single-line']);
  });

  test.each(['001 Nail    5002 Bo', CLEAN])('is refused if %j does not fit recordLength', async (text) => {
    await expect(read(text, { recordLength: 13 })).rejects.toMatchObject({ code: 'BAD_INPUT', details: { line: 2 } });
  });
});

test.each([[[]], [[fields[0], fields[0]]]])('the fields %j are refused', async (fields) => {
  await expect(read(CLEAN, { fields })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});
