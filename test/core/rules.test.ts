import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { changed, json, table, xml } from './support.ts';

function equalUnder(rule, a, b, model = table) {
  const record = (v) => model(v === undefined ? {} : { v });
  return changed(record(a), record(b), { as: { v: rule } }).length === 0;
}

function cases(equal, different, model = table) {
  test.each(equal)('%s: %j equals %j', (rule, a, b) => {
    expect([equalUnder(rule, a, b, model), equalUnder(rule, b, a, model)]).toEqual([true, true]);
  });
  test.each(different)('%s: %j differs from %j', (rule, a, b) => {
    expect([equalUnder(rule, a, b, model), equalUnder(rule, b, a, model)]).toEqual([false, false]);
  });
}

describe('number', () => {
  cases(
    [
      ['number', '4.50', '4.5'],
      ['number', '4,50', '4.5'],
      ['number', '0031', '31'],
      ['number', '.5', '0,500'],
      ['number', '1,234.50', '1.234,5'],
      ['number', '1 234 567', "1'234'567.00"],
      ['number', '1\u202f234,5', '1234.5'],
      ['number', '12,34,567', '1234567'],
      ['number', '1.234.567', '1234567'],
      ['number', '1.500', '1.5'],
      ['number', '1.5E+03', '1500'],
      ['number', '(5.00)', '-5'],
      ['number', '5-', '−5'],
      ['number', '-0', '0.00'],
      ['number:point', '1,234', '1234'],
      ['number:point', '1.000', '1'],
      ['number:comma', '1.234', '1234'],
      ['number:0.01', '1.10', '1.11'],
      ['number:0.01', '-0.005', '0.005'],
      ['number:comma:0,5', '1.000', '1000,5'],
      ['number:1%', '200', '201'],
    ],
    [
      ['number', '1,234', '1234'],
      ['number', '1,234', '1.234'],
      ['number', '1,23', '123'],
      ['number', '1 2', '12'],
      ['number', '5', '-5'],
      ['number', '', '0'],
      ['number', '-', '0'],
      ['number', '0x10', '16'],
      ['number', '$5', '€5'],
      ['number', 'n/a', 'N/A'],
      ['number', '7300000000000000001', '7300000000000000002'],
      ['number', '7300000000000000001', '7.3E+18'],
      ['number:comma', '1,234', '1234'],
      ['number:0.01', '1.10', '1.1100000000000000001'],
      ['number:0.01', '1', '1e999999999'],
      ['number:1%', '200', '203'],
      ['number:1%', '0', '0.0001'],
    ],
  );

  test('a relative tolerance is a share of the old value', () => {
    expect(equalUnder('number:10%', '100', '90')).toBe(true);
    expect(equalUnder('number:10%', '90', '100')).toBe(false);
  });

  test('in JSON it joins text with numbers, and reaches into arrays and objects', () => {
    expect(equalUnder('number', '4.50', 4.5, json)).toBe(true);
    expect(equalUnder('number:comma', 1.234, '1234', json)).toBe(false);
    expect(equalUnder('number:0.1', [{ x: 1 }], [{ x: 1.1 }], json)).toBe(true);
    expect(equalUnder('number', null, 0, json)).toBe(false);
  });

  test('amounts as Intl writes them for any country are equal exactly if their values are', () => {
    const locales = ['en-US', 'de-DE', 'fr-FR', 'de-CH', 'en-IN', 'sv-SE', 'pt-BR'];
    const format = fc.constantFrom(...locales.map((name) => new Intl.NumberFormat(name, { minimumFractionDigits: 2 })));
    const cents = fc.integer({ min: -2e9, max: 2e9 });
    fc.assert(
      fc.property(format, format, cents, fc.constantFrom(1, 1, 10, 1000, -1), (one, other, amount, factor) => {
        const [a, b] = [one.format(amount / 100), other.format((amount * factor) / 100)];
        expect(equalUnder('number', a, b), `${a} and ${b}`).toBe(amount === amount * factor);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});

describe('date', () => {
  cases(
    [
      ['date', '2024-03-25', '25/03/2024'],
      ['date', '2024-03-25', '3/25/24'],
      ['date', '2024-03-04', '4.3.2024'],
      ['date', '2024-03-04', '04-Mar-24'],
      ['date', '2024-03-04', 'Monday, March 4th, 2024'],
      ['date', '2024-09-04', '4 Sept 2024'],
      ['date', '2024/3/4', '20240304'],
      ['date', '2024-03-03', '3/3/2024'],
      ['date', '03/04/2024', '3/4/2024'],
      ['date', '2024-03-04', '2024-03-04T00:00:00.000Z'],
      ['date', '2024-03-25 17:05:00', '3/25/2024 5:05 PM'],
      ['date', '2024-03-25 00:05', '3/25/2024 12:05 AM'],
      ['date:dmy', '2024-04-03', '03/04/2024'],
      ['date:MM/DD/YYYY', '2024-03-04', '03/04/2024'],
      ['date:ymd', '2024-03-04', '24/03/04'],
      ['date:day', '2024-03-04 09:00', '2024-03-04 17:30'],
    ],
    [
      ['date', '2024-04-03', '03/04/2024'],
      ['date', '03/04/2024', '04/03/2024'],
      ['date', '2024-03-04', '2024-03-05'],
      ['date', '2024-03-04', '2024-03-04 09:00'],
      ['date', '1924-03-25', '2024-03-25'],
      ['date', '2023-02-29', '2023-03-01'],
      ['date', '2024-03-04', '2024-03-04 or later'],
      ['date', '2024-03-04', ''],
      ['date:mdy', '2024-04-03', '03/04/2024'],
      ['date:day', '2024-03-04 23:59', '2024-03-05 00:00'],
    ],
  );
});

describe('instant', () => {
  cases(
    [
      ['instant', '2024-03-04T05:06:07.120Z', '2024-03-04T06:06:07.12+01:00'],
      ['instant', '2024-03-04 23:30:00-05', '2024-03-05T10:00+0530'],
      ['instant', 'Mon, 04 Mar 2024 05:06:07 GMT', '20240304T050607Z'],
      ['instant', '2024-03-04 05:06:07', '2024-03-04T05:06:07.000'],
      ['instant:UTC', '2024-03-04 05:06:07', '2024-03-04T05:06:07Z'],
      ['instant:dmy:+01:00', '04/03/2024 06:00', '2024-03-04T05:00Z'],
      ['instant:Europe/Paris', '2024-01-15 13:00', '2024-01-15T12:00Z'],
      ['instant:Europe/Paris', '2024-07-15 14:00', '2024-07-15T12:00Z'],
      ['instant:Europe/London', '2024-01-15 12:00', '2024-01-15T12:00Z'],
    ],
    [
      ['instant', '2024-03-04T05:06:07Z', '2024-03-04T05:06:07+01:00'],
      ['instant', '2024-03-04T05:06:07.123456789Z', '2024-03-04T05:06:07.123456788Z'],
      ['instant', '2024-03-04 05:06:07', '2024-03-04T05:06:07Z'],
      ['instant', '2024-03-04 05:06:07 CST', '2024-03-04 05:06:07 EST'],
      ['instant:Europe/Paris', '2024-10-27 02:30', '2024-10-27T00:30Z'],
      ['instant:Europe/Paris', '2024-10-27 02:30', '2024-10-27T01:30Z'],
    ],
  );

  test('a time in any zone equals its UTC form, and no other', () => {
    const time = fc.integer({ min: -2e9, max: 2e9 }).map((seconds) => seconds * 1000 + 120);
    fc.assert(
      fc.property(
        time,
        fc.integer({ min: -48, max: 56 }),
        fc.constantFrom(0, 0, 1, 3_600_000),
        (at, quarters, shift) => {
          const zone = (quarters < 0 ? '-' : '+') + new Date(Math.abs(quarters) * 900_000).toISOString().slice(11, 16);
          const local = new Date(at + shift + quarters * 900_000).toISOString().replace('Z', zone);
          expect(equalUnder('instant', new Date(at).toISOString(), local)).toBe(shift === 0);
        },
      ),
      { seed: 2, numRuns: 1000 },
    );
  });
});

describe('set', () => {
  cases(
    [
      ['set', ['oak', 'elm'], ['elm', 'oak', 'elm']],
      ['set', [{ a: 1, b: 2 }, { a: 2 }], [{ a: 2 }, { b: 2, a: 1 }]],
      [
        ['set', 'ignore-case'],
        ['Oak', 'elm'],
        ['ELM', 'oak'],
      ],
      [['set', 'empty-as-null'], [], null],
    ],
    [
      ['set', ['oak'], ['oak', 'elm']],
      ['set', [1], ['1']],
      ['set', [[1, 2]], [[2, 1]]],
      ['set', ['a,b'], ['a', 'b']],
      ['set', [], null],
    ],
    json,
  );
  cases(
    [
      ['set', 'oak, elm', 'elm,oak'],
      ['set', 'oak|elm', 'elm; oak'],
      ['set', '["oak","elm"]', '["elm", "oak"]'],
      ['set:space', 'oak elm', 'elm  oak'],
      ['set:/', 'a/b', 'b/a'],
      [['set', 'number'], '1,5;2', '2.0;1.5'],
    ],
    [
      ['set', 'oak elm', 'elm oak'],
      ['set', 'Lee, Ann; Roe, Bo', 'Lee, Bo; Roe, Ann'],
      ['set', 'oak', ''],
    ],
  );
  cases([['set', ['a', 'b'], ['b', 'a']]], [['set', 'a, b', 'b, a']], xml);

  test('members are compared under the rules for their fields', () => {
    const rules = { as: { v: 'set' }, ignore: ['v.at'] };
    const record = (...pairs) => json({ v: pairs.map(([id, at]) => ({ id, at })) });
    expect(changed(record([1, 1], [2, 1]), record([2, 5], [1, 5]), rules)).toEqual([]);
    expect(changed(record([1, 1], [2, 1]), record([3, 1], [1, 1]), rules)).toEqual(['v']);
  });
});

describe('ignore-case, text and empty-as-null', () => {
  cases(
    [
      ['ignore-case', 'Ada@Example.com', 'ada@example.COM'],
      ['ignore-case', 'STRASSE', 'straße'],
      ['ignore-case', 'ΟΔΟΣ', 'οδος'],
      ['text', ' a\u00a0b\r\nc', 'a b\nc'],
      ['text', 'é', 'e\u0301'],
      ['text', 17, '17'],
      ['empty-as-null', '', null],
      ['empty-as-null', '', undefined],
      ['empty-as-null', null, undefined],
      [['text', 'empty-as-null'], ' ', null],
    ],
    [
      ['ignore-case', 'é', 'e'],
      ['ignore-case', true, 'TRUE'],
      ['text', 'a b', 'ab'],
      ['text', 'a', 'A'],
      ['empty-as-null', 0, null],
      ['empty-as-null', false, null],
      ['empty-as-null', [], null],
      ['empty-as-null', 'null', null],
    ],
    json,
  );

  test('a rule leaves other fields alone', () => {
    expect(changed(json({ a: 'x', b: 'x' }), json({ a: 'X', b: 'X' }), { as: { a: 'ignore-case' } })).toEqual(['b']);
  });
});
