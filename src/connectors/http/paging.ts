import { createHash } from 'node:crypto';
import { readPath } from '../../core/path.ts';
import { listOf, quote } from '../../core/text.ts';
import type { CallContext } from '../capabilities.ts';
import { ConnectorError } from '../connector-error.ts';
import { isJsonObject, type Json, type JsonObject } from '../json.ts';
import { type Address, urlOf } from './address.ts';
import { parseBody } from './body.ts';
import type { HttpClient, Reply } from './client.ts';
import { type HeaderValues, nextLink } from './headers.ts';
import type { Paging } from './settings.ts';

export interface Listing extends Address {
  headers?: HeaderValues | undefined;
  /** The dotted path of the records in each reply. */
  records?: string | undefined;
  paging?: Paging | undefined;
}

/** Fields by which APIs say that there is another page. */
const SIGNS_OF_MORE = /^(?:next(?:page|cursor|pagetoken|token|link|url|recordsurl|offset)?|hasmore|odatanextlink)$/;

/** Reads a list to its end. It fails rather than stop short, since a short list would read as deleted records. */
export async function* readPages(client: HttpClient, listing: Listing, call?: CallContext): AsyncGenerator<Json[]> {
  const paging = listing.paging ?? client.settings.paging;
  const size = paging && paging.type !== 'none' && paging.size_param ? { [paging.size_param]: paging.size } : {};
  const urlWith = (position: JsonObject): URL =>
    urlOf(client.base, { ...listing, query: { ...size, ...listing.query, ...position } });
  const seen = new Set<string>();
  let url: URL | undefined = urlWith(paging?.type === 'page' ? { [paging.param]: paging.first } : {});

  for (let pages = 1, count = 0; url !== undefined; pages++) {
    const place = client.placeOf('GET', url);
    const reply = await client.send({ method: 'GET', url, headers: listing.headers, writes: false }, call);
    const body = reply.status === 204 ? [] : parseBody(reply.bytes);
    const records = recordsIn(body, listing.records, place);
    const mark = records.length === 0 ? url.href : createHash('sha256').update(JSON.stringify(records)).digest('hex');
    if (seen.has(mark)) {
      throw unreadable(`${place} gave the same page twice.`, 'Check "paging": the API does not move on with it.');
    }
    seen.add(mark);
    count += records.length;

    if (paging?.type === 'page' || paging?.type === 'offset') {
      const position = paging.type === 'page' ? paging.first + pages : count;
      url = records.length === 0 ? undefined : urlWith({ [paging.param]: position });
    } else {
      const next = pointerIn(reply, body, paging, place);
      if (next === undefined) url = undefined;
      else url = paging?.type === 'cursor' ? urlWith({ [paging.param]: next }) : client.resolve(next, reply.url);
    }
    if (records.length > 0) yield records;
  }
}

function recordsIn(body: Json | undefined, path: string | undefined, place: string): Json[] {
  if (body === undefined) throw unreadable(`${place} was not answered with JSON.`, 'Check the resource.');
  if (Array.isArray(body) && (path === undefined || body.length === 0)) return body;
  const arrays = isJsonObject(body) ? Object.keys(body).filter((name) => Array.isArray(body[name])) : [];
  // An empty list of errors or warnings must not pass for a list without records.
  const candidates = arrays.filter((name) => !/^(?:errors|warnings|messages|links)$/i.test(name));
  const chosen = path ?? (candidates.length === 1 ? candidates[0] : undefined);
  const found = chosen === undefined ? undefined : readPath(body, chosen);
  if (Array.isArray(found)) return found as Json[];
  const lists = arrays.length > 0 ? ` It has lists at ${listOf(arrays.map((name) => quote(name)))}.` : '';
  throw unreadable(
    `${place} was answered without ${path === undefined ? 'one list of records' : `a list at ${quote(path)}`}.${lists}`,
    'Set "records" to the dotted path of the list.',
  );
}

/** The next page's address or cursor, or undefined on the last page. */
function pointerIn(
  reply: Reply,
  body: Json | undefined,
  paging: Paging | undefined,
  place: string,
): string | undefined {
  if (paging?.type === 'none') return undefined;
  const path = paging && 'next' in paging ? paging.next : undefined;
  const more = paging?.type === 'cursor' && paging.more !== undefined ? readPath(body, paging.more) : undefined;
  if (more === false) return undefined;
  const next = path === undefined ? nextLink(reply.headers) : readPath(body, path);
  if (typeof next === 'number' || (typeof next === 'string' && next !== '')) return String(next);
  // A null where the pointer belongs is the API's own word that the list ends.
  const sign = more === true ? (paging as { more: string }).more : next === undefined && signOfMore(body, 3);
  if (!sign) return undefined;
  throw unreadable(
    `${place} says in ${quote(sign)} that there are more records, and "paging" does not lead to them.`,
    'Set "paging" to the way this API goes on, or to { type: none } to read one page.',
  );
}

function signOfMore(body: Json | undefined, levels: number): string | undefined {
  if (!isJsonObject(body) || levels === 0) return undefined;
  for (const [name, value] of Object.entries(body)) {
    if (value && SIGNS_OF_MORE.test(name.toLowerCase().replace(/[^a-z]/g, ''))) return name;
    const inner = signOfMore(value, levels - 1);
    if (inner !== undefined) return `${name}.${inner}`;
  }
  return undefined;
}

function unreadable(message: string, hint: string): ConnectorError {
  return new ConnectorError('refused', message, { hint });
}
