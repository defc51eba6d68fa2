import { memberFormOf } from '../formats/member-form.ts';
import { type Codec, plainDelimiter } from '../formats/source.ts';

const BACKSLASH = 0x5c;

/** What a line of JSON Lines is made of, beside its values. */
export const LINE = {
  add: '{"op":"add","key":',
  update: '{"op":"update","key":',
  delete: '{"op":"delete","key":',
  before: ',"before":',
  after: ',"after":',
};

/** What stands before each value of an object of strings: `{"a":"`, then `","b":"`. */
function openingsOf(names: readonly string[]): string[] {
  return names.map((name, at) => `${at === 0 ? '{' : '",'}${JSON.stringify(name)}:"`);
}

/**
 * What the kernel needs to write a layout's records as JSON; null unless they are JSON, XML or plain rows. kernel/write/form.ts
 * reads it: the delimiter, the numbers of columns and of key parts, the key's columns, room for a row's cells, the offset
 * of each piece and of their end, and the pieces.
 */
export function formOf({ layout, columns = [] }: Codec, key: readonly string[], idStem = ''): Buffer | null {
  const members = memberFormOf(layout, key);
  const delimiter = members ? 0 : plainDelimiter(layout);
  if (delimiter === undefined || (!members && columns.length === 0)) return null;
  const positions = key.map((field) => columns.indexOf(field));
  const keyColumns = positions.includes(-1) ? [] : positions;
  const pieces = [
    ...Array.from({ length: BACKSLASH + 1 }, (_, byte) => JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
    ...['"}', LINE.add, LINE.update, LINE.delete, LINE.before, LINE.after, 'null'],
    `,"id":${JSON.stringify(idStem).slice(0, -1)}`,
    members ?? '',
    ...openingsOf(columns),
    ...openingsOf(key),
  ].map((piece) => Buffer.from(piece));
  const words = [delimiter, columns.length, keyColumns.length, ...keyColumns, ...columns.map(() => 0), 0];
  words.push(4 * (words.length + pieces.length + 1));
  for (const { length } of pieces) words.push(words.at(-1)! + length);
  return Buffer.concat([new Uint8Array(Uint32Array.from(words).buffer), ...pieces]);
}
