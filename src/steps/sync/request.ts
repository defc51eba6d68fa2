import { isJsonObject, type JsonObject } from '../../connectors/json.ts';
import { DeltamarkError } from '../../core/errors.ts';
import { isFields, type Value } from '../../core/value.ts';
import { bareKey, deliveryKey, type Route, type Upstream } from '../../ledger/delivery.ts';
import type { Item } from '../../pipeline/item.ts';
import { plainJson } from '../../pipeline/plain-json.ts';
import { isSame, matchFor } from './payload.ts';
import type { SyncSettings } from './settings.ts';

/** What one item asks of `sync_record`. */
export interface Request {
  readonly key: Value;
  /** Undefined for a delete. */
  readonly payload: JsonObject | undefined;
  readonly match: JsonObject | undefined;
  readonly route: Route;
  readonly upstream: Upstream[] | undefined;
}

/** Only a `literal` config leaves the payload to the item: in an expression, absent `data` may be a path that found nothing. */
export function requestOf(item: Item, settings: SyncSettings, pipeline: string, literal: boolean): Request {
  const { connector, resource, id_field: idField, options } = settings;
  const deletes = settings.delete ?? item.change?.change.op === 'delete';
  const data = settings.data ?? (literal ? plainJson(item.value) : undefined);
  if (!deletes && (!isJsonObject(data) || Object.keys(data).length === 0)) {
    throw new DeltamarkError('BAD_RECORD', 'sync_record has no fields to send.', {
      hint: 'Give "data" as an object, and check the names in it: a field whose expression finds nothing is left out.',
    });
  }
  return {
    key: keyOf(item, settings),
    payload: deletes ? undefined : (data as JsonObject),
    match: matchFor(settings.match, isJsonObject(data) ? data : {}),
    route: { pipeline, connector, resource, idField, options },
    upstream: upstreamOf(item),
  };
}

/** Whether a key, or what stands in for one, names no record. */
export function isEmptyKey(key: Value | undefined): boolean {
  if (Array.isArray(key) || isFields(key)) return Object.values(key).every(isEmptyKey);
  return key === undefined || key === null || key === '';
}

function keyOf({ change, filtered }: Item, settings: SyncSettings): Value {
  const changeKey = change?.change.key;
  const fallback = changeKey ?? filtered?.at(-1)?.key;
  const key = settings.key === undefined ? fallback : settings.key;
  if (isEmptyKey(key)) {
    throw new DeltamarkError('KEY_NOT_FOUND', 'sync_record has no key for this item.', {
      hint: 'Give "key" a value that names the record, and that no record lacks.',
    });
  }
  return changeKey && isSame(key, changeKey) ? bareKey(changeKey) : deliveryKey(key!);
}

function upstreamOf({ change, filtered = [] }: Item): Upstream[] | undefined {
  const found = change?.collection === undefined ? [] : [{ collection: change.collection, key: change.change.key }];
  const upstream = [...found, ...filtered.map(({ collection, key }) => ({ collection, key }))];
  return upstream.length > 0 ? upstream : undefined;
}
