import type { Value } from '../../core/value.ts';
import { type CollectionRef, findCollection, settingsOf } from '../../ledger/collections.ts';
import type { Context, Writing } from '../../ledger/context.ts';
import { deliveriesRef, digestOf, findDeliveryCollection, originOf, readDeliveries } from '../../ledger/deliveries.ts';
import { bareKey, type Delivery, deliveryKey } from '../../ledger/delivery.ts';
import { assertFree } from '../../ledger/endings.ts';
import { activeParts } from '../../ledger/parts.ts';
import type { Sql } from '../../ledger/store.ts';
import { recordKeyFields } from '../keys.ts';

/** A name may stand for a baseline, for deliveries, or for one of each. */
export interface Named {
  hasBaseline: boolean;
  /** The baseline's key fields, if it holds records. */
  keyFields: string[] | undefined;
  /** The id of the deliveries. */
  own: number | undefined;
}

export async function lookUpName(sql: Sql, ref: CollectionRef): Promise<Named> {
  const baseline = await findCollection(sql, ref);
  const own = await findDeliveryCollection(sql, deliveriesRef(ref.environment, ref.name));
  return { hasBaseline: Boolean(baseline?.holds), keyFields: settingsOf(baseline).key, own };
}

/** The deliveries of keys that a user gave. `{ "id": 17 }` also names the key `17`, as it does in an extract. */
export function deliveriesByKey(sql: Sql, collection: number, keys: readonly Value[]): Promise<Delivery[]> {
  const digests = new Set(
    keys.flatMap((key) => [digestOf({ key: deliveryKey(key) }), digestOf({ key: bareKey(key) })]),
  );
  return readDeliveries(sql, collection, 'digest', [...digests]);
}

/** What deliveries know these keys of the baseline `name` by. */
export function originsOf(name: string, { keyFields }: Named, keys: readonly Value[]): string[] {
  return [
    ...new Set(
      keys.map((key) => originOf({ collection: name, key: keyFields ? recordKeyFields(key, keyFields) : key })),
    ),
  ];
}

/** Runs `body` under the lock of a collection's deliveries. Refuses while a run holds them. */
export function whileFree<T>(
  context: Context,
  environment: string,
  name: string,
  body: (writing: Writing) => Promise<T>,
): Promise<T> {
  return context.write(deliveriesRef(environment, name), {}, async (writing) => {
    await assertFree(writing, await activeParts(writing.sql, writing.collection, 'lease'));
    return body(writing);
  });
}

/** Shuts out a run that was given up for dead. */
export async function fenceOff({ sql, collection }: Writing): Promise<void> {
  await sql.run('DELETE FROM parts WHERE collection = ?', collection.id);
}
