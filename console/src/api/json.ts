/** A number that JavaScript would round or respell, as the service wrote it. */
export class Digits {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type Value = null | boolean | number | string | Digits | Value[] | Fields;

export interface Fields {
  [name: string]: Value;
}

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Digits);
}

/** Reads an own field, so that `constructor` is absent unless the record has it. */
export function fieldOf<T>(fields: Readonly<Record<string, T>>, name: string): T | undefined {
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

/** Whether this browser shows a reviver the text of a number. One that does not would round keys and values. */
export const KEEPS_DIGITS = 'rawJSON' in JSON;

export function parseJson(text: string): Value {
  return JSON.parse(text, (_name, value, context?: { source: string }) =>
    typeof value === 'number' && context && context.source !== String(value) ? new Digits(context.source) : value,
  );
}

export function writeJson(value: Value, space = ''): string {
  if (value instanceof Digits) return value.text;
  if (Array.isArray(value)) return `[${value.map((item) => writeJson(item, space)).join(`,${space}`)}]`;
  if (!isFields(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(
    ([name, member]) => `${JSON.stringify(name)}:${space}${writeJson(member, space)}`,
  );
  return `{${members.join(`,${space}`)}}`;
}
