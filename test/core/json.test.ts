import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { canonicalJson, parseJson, stringifyJson } from '../../src/core/json.ts';
import { serialize } from '../../src/core/serialize.ts';
import { ExactNumber } from '../../src/core/value.ts';
import { thrownBy } from './support.ts';

const numeral = fc.stringMatching(/^-?(0|[1-9]\d{0,24})(\.\d{1,24})?([eE][+-]?\d{1,3})?$/);

/** A numeral's value times 10^1100, by arithmetic that shares nothing with the code under test. */
function scaled(text) {
  const [mantissa, power = '0'] = text.toLowerCase().split('e');
  const [whole, fraction = ''] = mantissa.split('.');
  return BigInt(whole + fraction) * 10n ** BigInt(1100 + Number(power) - fraction.length);
}

describe('parsing and writing JSON', () => {
  test.each(['7300000000000000001', '-9007199254740993', '0.1000000000000000055511151231257827', '1e400', '1e-400'])(
    '%s keeps every digit',
    (text) => {
      expect(parseJson(text)).toStrictEqual(new ExactNumber(text));
      const document = `{"a":[${text},"${text}"],"b":{"c":${text}}}`;
      expect(stringifyJson(parseJson(document))).toBe(document);
    },
  );

  test.each(['17', '4.50', '9007199254740992', '1.0000000000000000000', '1e300', '0.30000000000000004'])(
    '%s is a plain number, since that keeps its value',
    (text) => expect(parseJson(text)).toBe(Number(text)),
  );

  test('any number comes back with its exact value', () => {
    fc.assert(
      fc.property(numeral, (text) => {
        expect(scaled(stringifyJson(parseJson(`[${text}]`)).slice(1, -1))).toBe(scaled(text));
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  test('beside a long number, any document is read and written as JSON.parse and JSON.stringify do', () => {
    fc.assert(
      fc.property(fc.jsonValue(), fc.constantFrom(0, 2), (value, indent) => {
        const text = JSON.stringify([value, 'LONG', value], null, indent).replace('"LONG"', '7300000000000000001');
        expect(stringifyJson(parseJson(text), indent)).toBe(text);
      }),
      { seed: 2, numRuns: 500 },
    );
  });

  test('digits and brackets inside strings are text', () => {
    const value = { 'a\\': `\\" 7300000000000000001 ${'['.repeat(300)}` };
    expect(parseJson(JSON.stringify(value))).toEqual(value);
  });

  test('a long number under __proto__ stays in an ordinary field', () => {
    const text = '{"__proto__":{"n":7300000000000000001}}';
    const value = parseJson(text);
    expect(Object.getPrototypeOf(value)).toBe(Object.prototype);
    expect(stringifyJson(value)).toBe(text);
  });

  test('of repeated properties the last wins', () => {
    expect(parseJson('{"a":7300000000000000001,"a":"x"}')).toEqual({ a: 'x' });
  });

  test.each([
    '{"a":07300000000000000001}',
    '{7300000000000000001:1}',
    '[7300000000000000001',
    '[7300000000000000001.]',
  ])('%s is refused', (text) => expect(() => parseJson(text)).toThrow(SyntaxError));

  test('nesting is accepted up to the limit, however many siblings there are', () => {
    const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
    expect(parseJson(nested(200))).toHaveLength(1);
    expect(parseJson(`[${'[],'.repeat(500)}[]]`)).toHaveLength(501);
    expect(thrownBy(() => parseJson(nested(201)))).toMatchObject({ code: 'LIMIT_EXCEEDED' });
  });

  test('an ExactNumber takes only a JSON number, so it cannot smuggle text into output', () => {
    expect(thrownBy(() => new ExactNumber('1,"admin":true'))).toMatchObject({ code: 'BAD_VALUE' });
  });
});

describe('canonical JSON', () => {
  // Ledgers store keys in this form. A change here would make every such key look new.
  test.each([
    ['{"b":1.0,"a":[true,null,"é\\n"],"B":-0}', '{"B":0,"a":[true,null,"é\\n"],"b":1}'],
    ['{"10":1,"9":2}', '{"10":1,"9":2}'],
    ['1e21', '1000000000000000000000'],
    ['1.5E-7', '0.00000015'],
    ['73000000000000000010e-1', '7300000000000000001'],
    ['1.50e1000', '15e999'],
  ])('%s is %s', (text, canonical) => expect(canonicalJson(parseJson(text))).toBe(canonical));

  test('a number has one text, and that text has its value', () => {
    fc.assert(
      fc.property(numeral, (text) => {
        const canonical = canonicalJson(parseJson(text));
        expect(scaled(canonical)).toBe(scaled(text));
        expect(canonicalJson(parseJson(`${scaled(text)}e-1100`))).toBe(canonical);
      }),
      { seed: 3, numRuns: 500 },
    );
  });
});

describe("serializing a user's value", () => {
  class Point {
    x = 1;
  }

  test.each([
    ['property order', { b: 1, a: 2 }, '{"b":1,"a":2}'],
    ['a bigint', { n: 7300000000000000001n }, '{"n":7300000000000000001}'],
    ['an ExactNumber', [new ExactNumber('1e400')], '[1e400]'],
    ['a Date', new Date(0), '"1970-01-01T00:00:00.000Z"'],
    [
      'bytes',
      [Buffer.from('hi'), new Uint8Array([104, 105]), new Uint8Array([104, 105]).buffer],
      '["aGk=","aGk=","aGk="]',
    ],
    ['undefined', { a: undefined, b: [undefined] }, '{"b":[null]}'],
    ['toJSON', { url: new URL('https://example.com/') }, '{"url":"https://example.com/"}'],
    ['a class instance', new Point(), '{"x":1}'],
    ['a lone surrogate', '\ud800', '"\\ud800"'],
    ['null', null, 'null'],
  ])('%s', (_, value, text) => expect(serialize(value)).toBe(text));

  test('an object that appears twice is no cycle', () => {
    const shared = { n: 1n };
    expect(serialize([shared, shared])).toBe('[{"n":1},{"n":1}]');
  });

  test('a value has the same text whether or not a bigint stands beside it', () => {
    fc.assert(
      fc.property(fc.jsonValue(), (value) => {
        expect(serialize([value, 10n ** 30n + 1n])).toBe(`[${serialize(value)},${10n ** 30n + 1n}]`);
      }),
      { seed: 4, numRuns: 500 },
    );
  });

  const cycle = { lines: [{}] };
  cycle.lines[0].order = cycle;

  test.each([
    [{ price: Number.NaN }, 'price', 'is NaN'],
    [{ a: [1, Number.POSITIVE_INFINITY] }, 'a[1]', 'is Infinity'],
    [{ a: { run() {} } }, 'a.run', 'is a function'],
    [{ a: Symbol('a') }, 'a', 'is a symbol'],
    [{ at: new Date('never') }, 'at', 'is an invalid Date'],
    [{ tags: new Set(['a']) }, 'tags', 'is of type Set'],
    [{ byId: new Map() }, 'byId', 'is of type Map'],
    [{ row: Promise.resolve() }, 'row', 'is a Promise'],
    [cycle, 'lines[0].order', 'contains itself'],
    [undefined, '', 'is undefined'],
  ])('what JSON would drop or blur is refused with its path (%#)', (value, path, cause) => {
    const error = thrownBy(() => serialize(value));
    expect(error).toMatchObject({ code: 'BAD_VALUE', details: { path } });
    expect(error.message).toContain(cause);
  });

  test('what is serialized at the nesting limit can be parsed, and one level more is refused', () => {
    const nest = (depth) => (depth === 0 ? 1 : [nest(depth - 1)]);
    expect(parseJson(serialize(nest(200)))).toEqual(nest(200));
    expect(thrownBy(() => serialize(nest(201))).message).toContain('more than 200 levels');
  });
});
