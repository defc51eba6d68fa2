import { parseJson, stringifyJson } from '../../core/json.ts';
import { quote } from '../../core/text.ts';
import { ExactNumber, type Fields, isFields, setField, type Value } from '../../core/value.ts';
import { ConnectorError } from '../connector-error.ts';
import type { Json } from '../json.ts';

const DECIMAL = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
const UTF8 = new TextDecoder('utf-8', { fatal: true });

/** JSON text in which the text at each of the paths `numbers` is a number. A path passes through arrays. */
export function jsonBody(data: Json, numbers: readonly string[] = []): string {
  return stringifyJson(numbers.length === 0 ? data : withNumbers(data, '', numbers));
}

function withNumbers(value: Value, path: string, numbers: readonly string[]): Value {
  if (Array.isArray(value)) return value.map((item) => withNumbers(item, path, numbers));
  if (isFields(value)) {
    const copy: Fields = {};
    for (const [name, member] of Object.entries(value)) {
      setField(copy, name, withNumbers(member, path === '' ? name : `${path}.${name}`, numbers));
    }
    return copy;
  }
  if (typeof value !== 'string' || !numbers.includes(path)) return value;
  if (value === '') return null;
  if (DECIMAL.test(value)) return new ExactNumber(value);
  throw new ConnectorError('refused', `${quote(path)} must be sent as a number, and is ${quote(value)}.`, {
    hint: 'Map it to digits, such as "-12.5", or to null.',
  });
}

/** A reply's JSON, with the numbers that a double would round as text. Undefined if it is not JSON in UTF-8. */
export function parseBody(bytes: Buffer): Json | undefined {
  try {
    return digitsAsText(parseJson(UTF8.decode(bytes)));
  } catch {
    return undefined;
  }
}

function digitsAsText(value: Value): Json {
  if (value instanceof ExactNumber) return value.text;
  if (typeof value !== 'object' || value === null) return value;
  const fields = value as Fields;
  for (const name of Object.keys(fields)) {
    if (typeof fields[name] === 'object') setField(fields, name, digitsAsText(fields[name]!));
  }
  return value as Json;
}
