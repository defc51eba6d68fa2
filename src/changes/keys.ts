import { DeltamarkError } from '../core/errors.ts';
import { canonicalJson } from '../core/json.ts';
import { BadKey } from '../core/key.ts';
import { readField } from '../core/path.ts';
import { toValue } from '../core/serialize.ts';
import { formatCount, listOf, quote } from '../core/text.ts';
import { type Fields, isFields } from '../core/value.ts';
import type { Settings } from '../ledger/collections.ts';
import { sharedKernel } from '../ledger/kernel.ts';
import { describeKey } from './scan/bad-records.ts';
import { keyOf } from './terms.ts';

/** A digest takes the first three words, and the key's length the fourth. */
export const DIGEST_STRIDE = 4;

/** The text that identifies an item. Part of the stored key format. */
export function itemKeyText(key: unknown): string {
  if (typeof key === 'string' || Number.isSafeInteger(key)) return JSON.stringify(key);
  const value = key === undefined ? null : toValue(key);
  if (value !== null) return canonicalJson(value);
  throw new DeltamarkError('BAD_VALUE', `The key is ${key === undefined ? 'missing' : 'null'}.`, {
    hint: 'Give each item a stable key, such as { key: 17, value: ... }. Any JSON value but null will do.',
  });
}

/** Says which item or key an error is about. `position` counts from 0. */
export function placed(error: unknown, position: number, key?: string): unknown {
  if (!(error instanceof DeltamarkError)) return error;
  const { code, message, hint, details } = error;
  const place = `Item ${formatCount(position + 1)}${key === undefined ? '' : ` (key ${key})`}`;
  return new DeltamarkError(code, `${place}: ${message[0]!.toLowerCase()}${message.slice(1)}`, {
    hint,
    details: { ...details, item: position + 1 },
  });
}

/** A record's key as a user gives it: an object of its fields, the values in order, or the bare value of the only one. */
export function recordKeyFields(given: unknown, fields: readonly string[]): Fields {
  const value = toValue(given ?? null);
  const values = isFields(value) ? fields.map((field) => readKeyField(value, field)) : [value].flat();
  if (values.length === fields.length && values.every((part) => part !== undefined)) {
    return Object.fromEntries(fields.map((field, at) => [field, values[at]!]));
  }
  throw badRecordKey(value, fields);
}

function readKeyField(fields: Fields, field: string): Fields[string] | undefined {
  const found = readField({ fields, model: 'json' }, field);
  return found === undefined ? readField({ fields, model: 'table' }, field) : found;
}

function badRecordKey(key: unknown, fields: readonly string[], reason = 'it does not fit'): DeltamarkError {
  return new DeltamarkError('BAD_VALUE', `${describeKey(key)} is no key of this collection: ${reason}.`, {
    hint: `Give a value for ${listOf(fields.map((field) => quote(field)))}.`,
  });
}

/** The digests of keys that a user gave, for a collection with these settings. One without a `key` holds items. */
export function digestsOf(keySeed: Buffer, settings: Settings, keys: readonly unknown[]): Uint32Array {
  const digests = new Uint32Array(DIGEST_STRIDE * keys.length);
  const recordKey = settings.key && keyOf(settings);
  for (const [n, key] of keys.entries()) {
    try {
      const parts = recordKey
        ? recordKey.parts({ fields: recordKeyFields(key, recordKey.fields), model: 'json' })
        : [itemKeyText(key)];
      sharedKernel().digestKey(keySeed, parts, digests, DIGEST_STRIDE * n);
    } catch (error) {
      if (error instanceof BadKey) throw badRecordKey(key, settings.key!, error.message);
      throw recordKey ? error : placed(error, n);
    }
  }
  return digests;
}

/** The keys of `{ key }` items. */
export function keysIn(items: Iterable<{ key: unknown }>): unknown[] {
  if (typeof items === 'object' && items !== null && Symbol.iterator in items)
    return Array.from(items, (item) => item?.key);
  throw new DeltamarkError('USAGE', 'The items must be an array or another iterable.', {
    hint: 'For example: [{ key: 17 }].',
  });
}
