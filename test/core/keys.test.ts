import { describe, expect, test } from 'vitest';
import { BadKey, RecordKey } from '../../src/core/key.ts';
import { suggestKeys } from '../../src/core/suggest-keys.ts';
import { changed, json, table, thrownBy, xml } from './support.ts';

const parts = (fields, record, rules = {}) => new RecordKey(fields, rules).parts(record);

describe("a record's key", () => {
  test('parts match by text, whatever the format', () => {
    const spellings = [
      json('{"id":17}'),
      json('{"id":17.0}'),
      json({ id: '17' }),
      table({ id: '17' }),
      xml({ id: '17' }),
    ];
    for (const record of spellings) expect(parts(['id'], record)).toEqual(['17']);
  });

  test('a key field that only changes type is no update', () => {
    expect(changed(json({ id: 17, n: 1 }), json({ id: '17', n: '1' }), {}, ['id'])).toEqual(['n']);
    expect(changed(json({ a: { id: 17 } }), json({ a: { id: '17' } }), {}, ['a.id'])).toEqual([]);
  });

  test('leading zeros, letter case and the last of 19 digits count', () => {
    expect(parts(['a', 'b'], table({ a: '0031', b: 'Ab' }))).toEqual(['0031', 'Ab']);
    expect(parts(['id'], json('{"id":7300000000000000001}'))).toEqual(['7300000000000000001']);
  });

  test("a cell's surrounding space and Unicode form count only with exact", () => {
    const record = table({ id: '\u00a0e\u0301 ' });
    expect(parts(['id'], record)).toEqual(['é']);
    expect(parts(['id'], record, { exact: true })).toEqual(['\u00a0e\u0301 ']);
    expect(parts(['id'], json({ id: ' a' }))).toEqual([' a']);
  });

  test('a column is found in any letter case, unless two fit', () => {
    expect(new RecordKey(['ID'], {}).of(table({ '\ufeff id ': '1' }))).toEqual({ ID: '1' });
    expect(new RecordKey(['id', 'Id', 'x'], {}).columnsIn(['ID', 'id'])).toEqual([1, -1, -1]);
  });

  test('a dotted path reaches a nested field, but an exact name wins', () => {
    expect(parts(['a.b'], json({ a: { b: 1 } }))).toEqual(['1']);
    expect(parts(['a.b'], json({ a: { b: 1 }, 'a.b': 2 }))).toEqual(['2']);
    expect(parts(['ids.0'], json({ ids: ['x', 'y'] }))).toEqual(['x']);
  });

  test('an XML element with attributes stands for its text', () => {
    expect(parts(['code', '@v'], xml({ '@v': '2', code: { '@scheme': 'iso', '#text': 'EUR' } }))).toEqual(['EUR', '2']);
  });

  test('one empty part among others is a value', () => {
    expect(parts(['sku', 'v'], json({ sku: 'P9', v: null }))).toEqual(['P9', null]);
    expect(parts(['sku', 'v'], json({ sku: 'P9', v: '' }))).toEqual(['P9', '']);
    expect(parts(['sku', 'v'], json({ sku: 0, v: false }))).toEqual(['0', 'false']);
  });

  test.each([
    [['id'], table({ id: ' ' }), 'the key field "id" is empty'],
    [['id'], json({ id: null }), 'the key field "id" is empty'],
    [['a', 'b'], table({ a: '', b: '' }), 'the key fields "a" and "b" are all empty'],
    [['constructor'], json({ id: 1 }), 'the key field "constructor" is missing'],
    [['id'], json({ id: { n: 1 } }), 'the key field "id" is an object'],
    [['id'], xml({ id: ['1', '2'] }), 'the key field "id" is an array'],
  ])('a record without a usable key is bad (%#)', (fields, record, message) => {
    const error = thrownBy(() => parts(fields, record));
    expect(error).toBeInstanceOf(BadKey);
    expect(error.message).toBe(message);
  });

  test('a renamed key column is found under either name', () => {
    const rules = { rename: { No: 'id' } };
    for (const key of ['No', 'id']) {
      for (const record of [table({ No: '1' }), table({ id: '1' })]) expect(parts([key], record, rules)).toEqual(['1']);
    }
  });
});

describe('rules on key fields', () => {
  // Ledgers store these texts. A change here would make every such key look new.
  test.each([
    ['number', ['0031', '31.0', '31,00', '+31', '3.1e1'], '31'],
    ['number:comma', ['1.234', '1234', '1 234,0'], '1234'],
    ['number', ['n/a'], 'n/a'],
    ['date', ['2024-03-25', '25/03/2024', '3/25/2024', '25 Mar 2024', '20240325', '2024-03-25 00:00'], '2024-03-25'],
    ['date:mdy', ['03/04/2024', 'March 4, 2024'], '2024-03-04'],
    ['date:day', ['2024-03-25 17:45'], '2024-03-25'],
    ['instant', ['2024-03-25T05:06:07.120Z', '2024-03-25 06:06:07.12+01:00'], '2024-03-25T05:06:07.12Z'],
    ['instant:Europe/Paris', ['2024-07-01 14:00', '2024-07-01T12:00:00Z'], '2024-07-01T12:00:00Z'],
    ['ignore-case', ['STRASSE', 'Straße'], 'strasse'],
    ['text', ['a\u00a0 b', 'a b\u200b'], 'a b'],
  ])('%s makes one key of %j', (rule, spellings, canonical) => {
    for (const id of spellings) expect(parts(['id'], table({ id }), { as: { id: rule } })).toEqual([canonical]);
  });

  test('the key is shown as the record spells it', () => {
    expect(new RecordKey(['id'], { as: { id: 'number' } }).of(table({ id: '0031' }))).toEqual({ id: '0031' });
  });

  test('empty-as-null joins an empty part with a null one', () => {
    expect(parts(['a', 'b'], json({ a: 1, b: '' }), { as: { b: 'empty-as-null' } })).toEqual(['1', null]);
  });

  test('a JSON number is never taken for thousands', () => {
    expect(parts(['id'], json({ id: 1.234 }), { as: { id: 'number:comma' } })).toEqual(['1.234']);
  });

  test.each([
    ['number', '1.234', 'number:point or number:comma'],
    ['date', '03/04/2024', 'date:dmy or date:mdy'],
    ['date:dmy', '03/04/24', 'four digits'],
  ])('%s does not guess what the key %s means', (rule, id, hint) => {
    expect(thrownBy(() => parts(['id'], table({ id }), { as: { id: rule } })).hint).toContain(hint);
  });

  test.each(['set', 'number:0.01'])('%s cannot apply to a key', (rule) => {
    expect(thrownBy(() => new RecordKey(['id'], { as: { id: rule } }))).toMatchObject({ code: 'USAGE' });
  });

  test("only rules that change keys are part of the key's identity", () => {
    const identity = (rules) => new RecordKey(['a', 'b'], rules).identity;
    expect(identity({ ignore: ['a'], as: { price: 'number' } })).toBe('');
    expect(identity({ as: { B: ['ignore-case', 'date:DD/MM/YYYY'] }, exact: true })).toBe(
      '2=date:dmy 2=ignore-case exact',
    );
  });
});

describe('suggested keys', () => {
  const rows = (make) => Array.from({ length: 20 }, (_, n) => make(n));

  test('an identifier comes before what is unique by chance', () => {
    const records = rows((n) => table({ price: `${n}.50`, name: `Name ${n}`, CustomerID: `C${n}`, zone: 'east' }));
    expect(suggestKeys(records)[0]).toEqual(['CustomerID']);
  });

  test('fields are combined where no single one tells records apart', () => {
    const records = rows((n) => table({ order: `${n >> 2}`, line: `${n % 4}`, zone: 'east' }));
    expect(suggestKeys(records)).toEqual([['order', 'line']]);
  });

  test('a nested field is named by its path', () => {
    expect(suggestKeys(rows((n) => json({ kind: 'a', meta: { id: n } })))).toEqual([['meta.id']]);
  });

  test('repeated records have none', () => {
    expect(suggestKeys(rows((n) => table({ id: `${n >> 1}` })))).toEqual([]);
  });
});
