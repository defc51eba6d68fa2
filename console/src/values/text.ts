import { isFields, type Value, writeJson } from '../api/json.ts';

/** Controls, lone surrogates, line separators, direction marks, and spaces of no width. */
const INVISIBLE = /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029\u200b\u2060\ufeff]/gu;
/** Spaces other than the plain one, and accents that are characters of their own. */
const LOOKALIKE = /[^\S ]|[\u0300-\u036f]/g;
/** Text that would mislead without its quotes. */
const AMBIGUOUS = /^$|^[\s"]|\s$|^(null|absent|empty)$/;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escapeChar(char: string): string {
  return SHORT_ESCAPES[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Text that cannot hide a character or turn its line around. */
export function visible(text: string): string {
  return text.replace(INVISIBLE, escapeChar);
}

export function valueText(value: Value, quoted = false): string {
  return visible(typeof value === 'string' && !quoted && !AMBIGUOUS.test(value) ? value : writeJson(value, ' '));
}

/** A record's key is shown by its values; the collection says what they are named. */
export function keyText(key: Value): string {
  const parts = isFields(key) ? Object.values(key) : [];
  return parts.length > 0 ? parts.map((part) => valueText(part)).join(' · ') : valueText(key);
}

/** An old and a new value, made to look different if they are: `"17"` and `17`, or two kinds of space. */
export function contrastingTexts(before: Value, after: Value): [string, string] {
  const quoted = valueText(before) === valueText(after);
  const [a, b] = [valueText(before, quoted), valueText(after, quoted)];
  const look = (text: string): string => text.normalize().replace(/\s/g, ' ');
  return look(a) === look(b) ? [a.replace(LOOKALIKE, escapeChar), b.replace(LOOKALIKE, escapeChar)] : [a, b];
}

export type Pieces = [start: string, differing: string, end: string];

const TOKENS = /[\p{L}\p{M}]{1,24}|\p{N}{1,24}|./gsu;

/** Cuts two texts into what they share at each end, in whole words and numbers, and what lies between. */
export function splitAtDifference(a: string, b: string): [Pieces, Pieces] {
  const [x, y] = [a.match(TOKENS) ?? [], b.match(TOKENS) ?? []];
  const shortest = Math.min(x.length, y.length);
  let start = 0;
  while (start < shortest && x[start] === y[start]) start++;
  let end = 0;
  while (end < shortest - start && x.at(-1 - end) === y.at(-1 - end)) end++;
  const cut = (tokens: string[]): Pieces => [
    tokens.slice(0, start).join(''),
    tokens.slice(start, tokens.length - end).join(''),
    tokens.slice(tokens.length - end).join(''),
  ];
  return [cut(x), cut(y)];
}

/** At most `room` characters, and an ellipsis for the rest. */
export function shorten(text: string, room: number): string {
  return text.length > room ? `${text.slice(0, room).replace(/\p{Cs}$/u, '')}…` : text;
}

/** Shortens a text that is longer than `room` so that its first difference stays in view. */
export function shortenPieces(pieces: Pieces, room: number): Pieces {
  if (pieces.join('').length <= room) return pieces;
  const [start, differing, end] = pieces;
  const lead = Math.ceil(room / 4);
  const cutStart = start.length > lead ? `…${start.slice(-lead).replace(/^\p{Cs}/u, '')}` : start;
  const left = room - cutStart.length;
  return [cutStart, shorten(differing, left), differing.length > left ? '' : shorten(end, left - differing.length)];
}
