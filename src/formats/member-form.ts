import type { Layout } from './source.ts';

/** For the members of two records, as kernel/documents/members.ts lists them. */
const LISTS_BYTES = 2 * 256 * 20;

/**
 * What a kernel needs to find the members of JSON or XML records; undefined for a table. It has words for whether they are
 * XML, for the number of key fields and for where each one's name starts and the last ends; the names; and room to work in.
 */
export function memberFormOf({ kind }: Layout, key: readonly string[]): Buffer | undefined {
  if ((kind !== 'json' && kind !== 'xml') || !key.every((name) => name.isWellFormed())) return undefined;
  const words = [Number(kind === 'xml'), key.length, 4 * (key.length + 3)];
  for (const name of key) words.push(words.at(-1)! + Buffer.byteLength(name));
  const head = Buffer.concat([new Uint8Array(Uint32Array.from(words).buffer), Buffer.from(key.join(''))]);
  return Buffer.concat([head], head.length + LISTS_BYTES);
}
