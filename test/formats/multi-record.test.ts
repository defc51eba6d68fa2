import { describe, expect, test } from 'vitest';
import { readFixed } from '../../src/formats/fixed/read.ts';
import { readTable } from './support.ts';

const header = { code: 'H', role: 'header' };
const order = { code: 'O', fields: ['type', 'order', 'customer'] };
const address = { code: 'A', fields: ['type', 'city'] };
const item = { code: 'I', group: 'items', fields: ['type', 'order', 'sku'] };
const trailer = (of) => ({ code: 'T', role: 'trailer', fields: ['type', 'n'], count: { field: 'n', of } });
const read = (lines, recordTypes, options = {}) =>
  readTable(`${lines.replaceAll(' ', '\n')}\n`, { typeField: 1, recordTypes, key: ['order'], ...options });

const items = (order, ...skus) => skus.map((sku) => ({ type: 'I', order, sku }));
const ORDERS = [
  { type: 'O', order: '1', customer: 'Ada', items: items('1', 'nail', 'bolt') },
  { type: 'O', order: '2', customer: 'Kim', items: [] },
];

test('one detail type gives a table', async () => {
  const result = await read('H|Monday O|1|Ada O|2|Kim T|002', [header, order, trailer()]);
  expect(result).toMatchObject({ columns: order.fields, lines: [2, 3], records: [{ order: '1' }, { order: '2' }] });
});

test('a fixed-width file is grouped like a delimited one', async () => {
  const at = (name, start, length) => ({ name, start, length });
  const recordTypes = [
    header,
    { ...order, fields: [at('type', 1, 1), at('order', 2, 1), at('customer', 3, 5)] },
    { ...item, fields: [at('type', 1, 1), at('order', 2, 1), at('sku', 3, 5)] },
    { ...trailer(), fields: [at('n', 2, 4)] },
  ];
  const options = { reader: readFixed, typeField: { start: 1, length: 1 } };
  expect((await read('H O1Ada I1nail I1bolt O2Kim T0004', recordTypes, options)).records).toEqual(ORDERS);
});

describe('details', () => {
  test.each([[['order']], [[]]])('join the record above them, with the key %j', async (key) => {
    expect(await read('O,1,Ada I,1,nail I,1,bolt O,2,Kim', [order, item], { key })).toMatchObject({
      records: ORDERS,
      lines: [1, 4],
    });
  });

  test('without a group add their fields to the record', async () => {
    const { records } = await read('O,1,Ada A,Oslo', [order, address]);
    expect(records).toEqual([{ type: 'O', order: '1', customer: 'Ada', city: 'Oslo' }]);
  });

  test('without a main type are grouped under their key', async () => {
    expect((await read('I,1,nail I,1,bolt I,2,nut', [item])).records).toEqual([
      { order: '1', items: items('1', 'nail', 'bolt') },
      { order: '2', items: items('2', 'nut') },
    ]);
    await expect(read('I,1,nail', [item], { key: [] })).rejects.toMatchObject({ code: 'KEY_REQUIRED' });
  });

  test('may be scattered if the profile says so', async () => {
    const lines = 'I,1,nail O,1,Ada O,2,Kim I,1,bolt';
    await expect(read(lines, [order, item])).rejects.toMatchObject({ hint: expect.stringContaining('scattered') });
    expect((await read(lines, [order, item], { scattered: true })).records).toEqual(ORDERS);
    await expect(read('O,1,Ada I,3,nut', [order, item], { scattered: true })).rejects.toMatchObject({
      details: { line: 2 },
    });
  });

  test('stay with their record across batches', async () => {
    const lines = Array.from({ length: 12_000 }, (_, n) => `O,${n},Ada I,${n},nail I,${n},bolt`).join(' ');
    const { records } = await read(lines, [order, item]);
    expect(records.filter((record, n) => record.order === String(n) && record.items.length === 2).length).toBe(12_000);
  });

  test('count towards the limit of their record', async () => {
    const reading = read(`O,1,Ada${' I,1,nail'.repeat(50)}`, [order, item], { limits: { recordBytes: 200 } });
    await expect(reading).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED', details: { line: 1 } });
  });
});

describe('a count', () => {
  test.each([
    ['details', 3],
    ['records', 2],
    ['lines', 5],
  ])('of %s is checked', async (of, n) => {
    const file = (count) => read(`H O,1,Ada I,1,nail O,2,Kim T,${count}`, [header, order, item, trailer(of)]);
    expect((await file(n)).records.length).toBe(2);
    await expect(file(n + 1)).rejects.toMatchObject({ code: 'BAD_INPUT', details: { line: 5 } });
  });

  test('covers its own batch, in a trailer or a header', async () => {
    expect((await read('O,1,Ada T,1 O,2,Kim O,3,Lee T,2', [order, trailer()])).records.length).toBe(3);
    const counting = [order, { ...trailer(), role: 'header' }];
    expect((await read('T,1 O,1,Ada T,2 O,2,Kim O,3,Lee', counting)).records.length).toBe(3);
    await expect(read('T,1 O,1,Ada T,2 O,2,Kim', counting)).rejects.toMatchObject({ details: { line: 3 } });
  });
});

test.each([
  ['no trailer', 'O,1,Ada', /cut off/],
  ['nothing', '', /cut off/],
  ['a detail after the trailer', 'O,1,Ada T,1 O,2,Kim', /cut off/],
  ['an empty count', 'T,', /no whole number/],
  ['an unknown type', 'O,1,Ada X,1 T,1', /line 2.*"X"/],
  ['a ragged detail', 'O,1,Ada I,1 T,2', /line 2.*2 cells/],
  ['a detail of another record', 'O,1,Ada I,2,nail T,2', /line 2.*does not follow/],
  ['a second address', 'O,1,Ada A,Oslo A,Rome T,3', /line 3.*second line/],
])('a file with %s is refused', async (_, lines, message) => {
  const reading = read(lines, [order, address, item, trailer()]);
  await expect(reading).rejects.toMatchObject({ code: 'BAD_INPUT', message: expect.stringMatching(message) });
});

test.each([
  [[header], {}],
  [[order, order], {}],
  [[{ code: 'O' }], {}],
  [[order, { ...item, group: 'customer' }], {}],
  [[order, { ...trailer(), count: { field: 'rows' } }], {}],
  [[order], { typeField: undefined }],
])('the types %j with %j are refused', async (types, options) => {
  await expect(read('O,1,Ada', types, options)).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});
