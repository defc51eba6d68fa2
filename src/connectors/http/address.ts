import { quote } from '../../core/text.ts';
import { getField } from '../../core/value.ts';
import { ConnectorError } from '../connector-error.ts';
import { isJsonObject, type Json, type JsonObject } from '../json.ts';

export interface Address {
  resource: string;
  id?: Json | undefined;
  params?: JsonObject | undefined;
  query?: JsonObject | undefined;
}

/** Punctuation that RFC 3986 allows in a path, and that APIs use there: `users:search`, `$batch`, `Items(a=1,b=2)`. */
const PATH_PUNCTUATION = /%(?:3A|40|24|2C|3B|3D)/g;

/** The URL of an address under `base`. Nothing in an id, a parameter or a query value can reach another part of it. */
export function urlOf(base: URL, { resource, id, params = {}, query = {} }: Address): URL {
  if (/^[a-z][\w+.-]*:\/\/|[?#]/i.test(resource)) {
    throw refusal(
      `The resource ${quote(resource.replace(/[?#].*/s, '?...'))} is not a path.`,
      'Give a path below base_url. Put the query in "query", and values from records in "id" or "params".',
    );
  }
  const segments = resource.split('/').filter((segment) => segment !== '');
  const parts = segments.map((segment) => fillSegment(segment, params));
  if (id !== undefined) parts.push(encode(partText('id', id)));
  const dots = parts.find((part) => part === '.' || part === '..');
  if (dots !== undefined) {
    throw refusal(`${quote(dots)} cannot be part of a path.`, 'It would lead to another resource. Check the value.');
  }
  const url = new URL(base);
  const ending = resource.endsWith('/') && parts.length > 0 ? '/' : '';
  if (parts.length > 0) url.pathname = `${base.pathname.replace(/\/+$/, '')}/${parts.join('/')}${ending}`;
  url.search = [base.search.slice(1), ...queryPairs(query)].filter((pair) => pair !== '').join('&');
  return url;
}

function fillSegment(segment: string, params: JsonObject): string {
  // Splitting on a group leaves literal text at the even places and names at the odd ones.
  const pieces = segment.split(/\{(\w+)\}/).map((piece, place) => {
    if (place % 2 === 1) return encode(partText(`params.${piece}`, getField(params, piece)));
    return encode(piece).replace(PATH_PUNCTUATION, decodeURIComponent);
  });
  return pieces.join('');
}

function partText(name: string, value: Json | undefined): string {
  if (typeof value === 'number' || (typeof value === 'string' && value !== '')) return String(value);
  throw refusal(
    `The path needs ${quote(name)}, which is ${value === undefined ? 'missing' : JSON.stringify(value)}.`,
    'Give a number, or text that is not empty.',
  );
}

/** An array repeats its name, an object spells `name[field]`, and null is left out. */
export function queryPairs(query: JsonObject): string[] {
  const pairsOf = (name: string, value: Json | undefined): string[] => {
    if (value === null || value === undefined) return [];
    if (Array.isArray(value)) return value.flatMap((item) => pairsOf(name, item));
    if (!isJsonObject(value)) return [`${encode(name)}=${encode(String(value))}`];
    return Object.entries(value).flatMap(([field, inner]) => pairsOf(`${name}[${field}]`, inner));
  };
  return Object.entries(query).flatMap(([name, value]) => pairsOf(name, value));
}

function encode(text: string): string {
  if (text.isWellFormed()) return encodeURIComponent(text);
  throw refusal(`${quote(text)} is not valid Unicode, so no URL can hold it.`, 'Mend the value at its source.');
}

function refusal(message: string, hint: string): ConnectorError {
  return new ConnectorError('refused', message, { hint });
}
