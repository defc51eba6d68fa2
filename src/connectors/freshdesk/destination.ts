import { readPath } from '../../core/path.ts';
import { listOf, quote } from '../../core/text.ts';
import { getField } from '../../core/value.ts';
import type { CallContext, DestinationRecord, DestinationTarget } from '../capabilities.ts';
import { ConnectorError } from '../connector-error.ts';
import type { HttpClient } from '../http/client.ts';
import { RestDestination } from '../http/destination.ts';
import { leavesOf } from '../http/matching.ts';
import type { Listing } from '../http/paging.ts';
import type { Json, JsonObject } from '../json.ts';
import { kindOf, NUMBER_FIELDS, readList } from './api.ts';
import type { FreshdeskDestinationOptions } from './settings.ts';

/** Fields that a list can be filtered by. The search API knows more, but lags by minutes and so cannot prove absence. */
const FILTERS: Readonly<Record<string, readonly string[]>> = {
  contacts: ['email', 'mobile', 'phone', 'company_id'],
  tickets: ['requester_id', 'company_id'],
};

/** Fields whose second use is answered with 409 and the id of the first. */
const UNIQUE: Readonly<Record<string, readonly string[]>> = {
  contacts: ['email', 'twitter_id', 'unique_external_id'],
  companies: ['name'],
};

/** Contacts and tickets are only marked as deleted: they can still be read, and answer 405 to a write. */
export class FreshdeskDestination extends RestDestination {
  readonly #kind: string;

  constructor(client: HttpClient, target: DestinationTarget, options: FreshdeskDestinationOptions) {
    const numbers = [...NUMBER_FIELDS, ...(options.numbers ?? [])];
    super(client, target, { ...options, numbers, update_method: 'PUT', ignore_case: ['email'] });
    this.#kind = kindOf(target.resource) ?? '';
  }

  isUnique(data: JsonObject): boolean {
    return getField(UNIQUE, this.#kind)?.some((field) => Boolean(getField(data, field))) ?? false;
  }

  override update(id: string, data: JsonObject, call?: CallContext): Promise<void> {
    return this.#unlessDeleted(id, call, super.update(id, data, call));
  }

  override delete(id: string, call?: CallContext): Promise<void> {
    return this.#unlessDeleted(id, call, super.delete(id, call));
  }

  override async get(id: string, call?: CallContext): Promise<DestinationRecord | undefined> {
    const record = await super.get(id, call);
    return record?.fields.deleted === true ? undefined : record;
  }

  async restore(id: string, call?: CallContext): Promise<void> {
    if ((await super.get(id, call))?.fields.deleted !== true) return;
    const url = this.urlOf(id);
    url.pathname += '/restore';
    await this.client.send({ method: 'PUT', url, writes: true }, call);
  }

  override async find(match: JsonObject, call?: CallContext): Promise<DestinationRecord[]> {
    const filters = getField(FILTERS, this.#kind);
    if (!filters || leavesOf(match).some(([field]) => filters.includes(field))) return super.find(match, call);
    const choices = listOf(
      filters.map((field) => quote(field)),
      'or',
    );
    const unique = this.#kind === 'contacts' ? ' A contact with a "unique_external_id" needs no "match".' : '';
    throw new ConnectorError('refused', `Freshdesk cannot look up ${this.#kind} by the fields of "match".`, {
      hint: `Add ${choices} to it; the other fields then choose among the results.${unique}`,
    });
  }

  override list(call?: CallContext): AsyncIterable<DestinationRecord[]> {
    return this.pages(this.#kind === 'tickets' ? { include: 'description' } : {}, call);
  }

  override stores(field: string, sent: Json, held: Json | undefined): boolean {
    if (sent === '' && held === null) return true;
    if ((field === 'description' || field === 'body') && typeof sent === 'string' && typeof held === 'string') {
      return wordsOf(sent) === wordsOf(held);
    }
    if (field === 'tags' && Array.isArray(sent) && Array.isArray(held)) {
      return JSON.stringify(sent.toSorted()) === JSON.stringify(held.toSorted());
    }
    return super.stores(field, sent, held);
  }

  protected override paramFor(field: string): string | null {
    return getField(FILTERS, this.#kind)?.includes(field) ? field : null;
  }

  protected override read(listing: Listing, call?: CallContext): AsyncIterable<Json[]> {
    return readList(this.client, listing, call);
  }

  /** 405 has other causes too, so the record is read before it is called gone. */
  async #unlessDeleted(id: string, call: CallContext | undefined, write: Promise<void>): Promise<void> {
    try {
      await write;
    } catch (error) {
      if (!(error instanceof ConnectorError) || error.details.status !== 405) throw error;
      const record = await super.get(id, call);
      if (readPath(record?.fields, 'deleted') !== true) throw error;
      throw new ConnectorError('gone', `Freshdesk record ${quote(id)} is deleted.`, { hint: 'Restore it first.' });
    }
  }
}

/** Freshdesk keeps these fields as HTML of its own making. */
function wordsOf(html: string): string {
  const entities: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', '#39': "'", nbsp: ' ' };
  return html
    .replace(/<\/?[a-z][^<>]*>/gi, ' ')
    .replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (_, name: string) => entities[name]!)
    .replace(/\s+/g, ' ')
    .trim();
}
