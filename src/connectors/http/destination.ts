import { readPath } from '../../core/path.ts';
import { quote } from '../../core/text.ts';
import { getField } from '../../core/value.ts';
import type { CallContext, Destination, DestinationRecord, DestinationTarget } from '../capabilities.ts';
import { ConnectorError } from '../connector-error.ts';
import { isJsonObject, type Json, type JsonObject } from '../json.ts';
import { urlOf } from './address.ts';
import { jsonBody, parseBody } from './body.ts';
import type { HttpClient, Reply } from './client.ts';
import { headerOf } from './headers.ts';
import { findAmong, leavesOf } from './matching.ts';
import { type Listing, readPages } from './paging.ts';
import type { HttpDestinationOptions } from './settings.ts';

/** A resource in the usual REST shape: POST and GET on its path; GET, PUT or PATCH, and DELETE on `path/id`. */
export class RestDestination implements Destination {
  readonly idempotent: boolean;
  readonly idempotentForMs: number;
  readonly location: string;
  protected readonly client: HttpClient;
  protected readonly resource: string;
  protected readonly options: HttpDestinationOptions;
  readonly #idField: string;
  readonly #url: URL;

  constructor(client: HttpClient, target: DestinationTarget, options: HttpDestinationOptions) {
    this.client = client;
    this.resource = target.resource;
    this.options = options;
    this.#idField = target.idField ?? 'id';
    this.idempotent = client.settings.idempotency_header !== undefined;
    this.idempotentForMs = client.settings.idempotency_hours * 3_600_000;
    this.#url = this.urlOf();
    this.location = this.#url.origin + this.#url.pathname.replace(/\/$/, '');
  }

  async create(data: JsonObject, call?: CallContext): Promise<string> {
    const reply = await this.#write('POST', undefined, data, call);
    const id = this.#idIn(this.#recordIn(reply)) ?? this.#idInLocation(reply);
    if (id !== undefined) return id;
    const place = this.client.placeOf('POST', reply.url);
    throw new ConnectorError('in-doubt', `${place} succeeded, and its reply has no ${quote(this.#idField)}.`, {
      hint: 'Set "id_field", or "record" or "envelope" in "options", to where the reply has the id.',
      details: { lasting: true },
    });
  }

  async update(id: string, data: JsonObject, call?: CallContext & { partial?: boolean }): Promise<void> {
    await this.#write(this.options.update_method ?? (call?.partial ? 'PATCH' : 'PUT'), id, data, call);
  }

  async delete(id: string, call?: CallContext): Promise<void> {
    await this.client.send({ method: 'DELETE', url: this.urlOf(id), writes: true }, call);
  }

  async get(id: string, call?: CallContext): Promise<DestinationRecord | undefined> {
    try {
      const reply = await this.client.send({ method: 'GET', url: this.urlOf(id), writes: false }, call);
      return this.#identified(this.#recordIn(reply), reply.url);
    } catch (error) {
      if (error instanceof ConnectorError && error.failure === 'gone') return undefined;
      throw error;
    }
  }

  find(match: JsonObject, call?: CallContext): Promise<DestinationRecord[]> {
    const filters = leavesOf(match).flatMap(([field, value]) => {
      const param = this.paramFor(field);
      return param === null ? [] : [[param, value]];
    });
    return findAmong(this.pages(Object.fromEntries(filters), call), match, this.options.ignore_case ?? []);
  }

  list(call?: CallContext): AsyncIterable<DestinationRecord[]> {
    return this.pages({}, call);
  }

  stores(field: string, sent: Json, held: Json | undefined): boolean {
    if (sent === '' && held === null) return this.options.numbers?.includes(field) === true;
    if (typeof sent !== 'string' || typeof held !== 'string') return false;
    return this.options.ignore_case?.includes(field) === true && sent.toLowerCase() === held.toLowerCase();
  }

  /** The query parameter that filters by a field, or null if there is none. */
  protected paramFor(field: string): string | null {
    const named = getField(this.options.match_params ?? {}, field);
    return named === undefined ? field : named;
  }

  protected async *pages(filters: JsonObject, call?: CallContext): AsyncGenerator<DestinationRecord[]> {
    const { params, records, paging, query } = this.options;
    const listing = { resource: this.resource, params, records, paging, query: { ...query, ...filters } };
    const url = this.urlOf();
    for await (const page of this.read(listing, call)) {
      yield page.map((record) => this.#identified(record, url));
    }
  }

  protected read(listing: Listing, call?: CallContext): AsyncIterable<Json[]> {
    return readPages(this.client, listing, call);
  }

  protected urlOf(id?: string): URL {
    return urlOf(this.client.base, { resource: this.resource, params: this.options.params, id });
  }

  async #write(method: string, id: string | undefined, data: JsonObject, call?: CallContext): Promise<Reply> {
    const { envelope, numbers } = this.options;
    const json = jsonBody(data, numbers);
    const body = envelope === undefined ? json : `{${JSON.stringify(envelope)}:${json}}`;
    return this.client.send({ method, url: id === undefined ? this.#url : this.urlOf(id), body, writes: true }, call);
  }

  #recordIn(reply: Reply): Json | undefined {
    const path = this.options.record ?? this.options.envelope;
    const body = parseBody(reply.bytes);
    return path === undefined ? body : (readPath(body, path) as Json | undefined);
  }

  #idIn(record: Json | undefined): string | undefined {
    const id = readPath(record, this.#idField);
    return typeof id === 'number' || (typeof id === 'string' && id !== '') ? String(id) : undefined;
  }

  /** Only an address directly below the resource names the record. After 202 it would name a job. */
  #idInLocation({ status, headers, url }: Reply): string | undefined {
    const path = URL.parse(headerOf(headers, 'location') ?? '', url.href)?.pathname.replace(/\/$/, '') ?? '';
    const parent = `${url.pathname.replace(/\/$/, '')}/`;
    const part = status !== 202 && path.startsWith(parent) ? path.slice(parent.length) : '';
    try {
      return part === '' || part.includes('/') ? undefined : decodeURIComponent(part);
    } catch {
      return undefined;
    }
  }

  #identified(record: Json | undefined, url: URL): DestinationRecord {
    const id = this.#idIn(record);
    if (id !== undefined && isJsonObject(record)) return { id, fields: record };
    const place = this.client.placeOf('GET', url);
    throw new ConnectorError('refused', `${place} gave a record without ${quote(this.#idField)}.`, {
      hint: 'Set "id_field", or "record" or "records" in "options", to where the reply has it.',
    });
  }
}
