import { wait } from '../../connectors/backoff.ts';
import type { Destination, DestinationRecord } from '../../connectors/capabilities.ts';
import { ConnectorError } from '../../connectors/connector-error.ts';
import type { JsonObject } from '../../connectors/json.ts';
import { stringifyJson } from '../../core/json.ts';
import { listOf, quote } from '../../core/text.ts';
import type { Value } from '../../core/value.ts';
import { type Delivery, type DoubtedCreate, isInDoubt, unlink } from '../../ledger/delivery.ts';
import { hashOf } from '../../pipeline/hash.ts';
import type { Deliveries } from './deliveries.ts';
import type { LateWrite } from './late-write.ts';
import { differencesFrom, isSame, matchWithin, updateFor } from './payload.ts';

/** No request is taken to be still at work after this long. */
const IN_FLIGHT_MS = 10 * 60 * 1000;

export type Result = 'created' | 'adopted' | 'updated' | 'deleted' | 'unchanged';

/** What a destination is to hold for one key. */
export interface Order {
  readonly destination: Destination;
  /** Undefined for no record at all. */
  readonly payload?: JsonObject | undefined;
  readonly match?: JsonObject | undefined;
  /** The id that the source says the record has. */
  readonly knownId?: string | undefined;
  /** The id of the change that led here. The ids of the writes begin with it. */
  readonly changeId?: string | undefined;
  readonly onlyChanged?: boolean;
  /** How long a write that got no answer may take to land, and to show in a lookup. */
  readonly settleMs?: number;
  readonly signal: AbortSignal;
  /** Is told before each write is sent. */
  onWrite?(): void;
}

/** A create may have landed, and nothing can tell. */
export class Undecidable extends Error {}

export function isCurrent(delivery: Delivery, payload: JsonObject | undefined): boolean {
  if (isInDoubt(delivery)) return false;
  if (payload === undefined) return delivery.destinationId === undefined;
  return delivery.destinationId !== undefined && !delivery.resend && isSame(delivery.sent, payload);
}

/**
 * Brings one key's record at the destination to what an order asks for. Every write is in the ledger before it is sent,
 * so that `attempt` can go on from any failure or crash: in this run, or from the ledger alone in a later one.
 */
export class Transfer {
  /** The latest write, from when it is sent until its outcome is saved. */
  unsaved: LateWrite | undefined;
  readonly #deliveries: Deliveries;
  readonly #delivery: Delivery;
  readonly #order: Order;
  #result: Result = 'unchanged';

  /** Keeps `delivery` up to date, and saves it after every success. The caller saves it after a failure. */
  constructor(deliveries: Deliveries, delivery: Delivery, order: Order) {
    this.#deliveries = deliveries;
    this.#delivery = delivery;
    this.#order = order;
  }

  /** Fails with a retryable error wherever another attempt is safe and may help. */
  async attempt(): Promise<Result> {
    const delivery = this.#delivery;
    const { payload } = this.#order;
    try {
      if (delivery.create) await this.#settle(delivery.create);
      if (payload === undefined) await this.#remove();
      else await this.#put(payload);
      this.unsaved = undefined;
      return this.#result;
    } catch (error) {
      if (!(error instanceof ConnectorError) || error.failure !== 'in-doubt') throw error;
      if (delivery.create && !this.#lookupFor(delivery.create) && !this.#canRepeat(delivery.create)) {
        throw new Undecidable(error.message, { cause: error });
      }
      if (error.details.lasting) throw error;
      throw new ConnectorError('transient', error.message, {
        hint: 'Run again: the next run finds out what became of it.',
        retryAfterMs: error.retryAfterMs,
        details: error.details,
      });
    }
  }

  async #put(payload: JsonObject): Promise<void> {
    const delivery = this.#delivery;
    const { destination, match, signal } = this.#order;
    if (delivery.deleting) {
      await this.#letEarlierLand();
      // Some destinations accept an update of a deleted record, and go on hiding it.
      if (!(await destination.get(delivery.destinationId!, { signal }))) unlink(delivery);
      delivery.deleting = undefined;
      delivery.resend = true;
    }
    if (isCurrent(delivery, payload)) return;
    const before = { ...delivery };
    if (delivery.destinationId !== undefined && (await this.#update(payload))) return;
    try {
      // Two keys that one lookup would find take turns, so that the second sees the first one's record.
      await (match ? this.#deliveries.turns.match.take(hashOf(match), () => this.#add(payload)) : this.#add(payload));
    } catch (error) {
      // If the whole resource is not found, that said nothing of the record either.
      if (isGone(error) && before.destinationId !== undefined) {
        const { destinationId, linkedIn, sent, doubted } = before;
        await this.#deliveries.save(Object.assign(delivery, { destinationId, linkedIn, sent, doubted }));
      }
      throw error;
    }
  }

  /** Adopts the record if it is there, and otherwise creates it. */
  async #add(payload: JsonObject): Promise<void> {
    const found = await this.#findExisting();
    const existingId = found?.id ?? (await this.#create(payload, this.#idFor(['create', payload])));
    const owner = existingId === undefined ? await this.#linkCreated() : await this.#adopt(existingId, found);
    if (owner) throw takenBy(owner);
    if (isCurrent(this.#delivery, payload) || (await this.#update(payload))) return;
    throw new ConnectorError(
      'refused',
      `The destination names ${quote(existingId!)} as this record, and cannot update it.`,
      {
        hint: 'It may be a record of another kind, such as an agent. Look it up there, or change the unique field.',
      },
    );
  }

  async #findExisting(): Promise<DestinationRecord | undefined> {
    const { destination, match, signal } = this.#order;
    const known = await this.#getKnown();
    if (known || !match) return known;
    const found = await destination.find(match, { signal });
    if (found.length > 1) throw severalMatch(found, match);
    return found[0];
  }

  async #getKnown(): Promise<DestinationRecord | undefined> {
    const { destination, knownId, signal } = this.#order;
    return knownId === undefined ? undefined : destination.get(knownId, { signal });
  }

  /** Resolves to the id of a record that was there already. Otherwise the delivery has the new id, not yet saved. */
  async #create(payload: JsonObject, id: string): Promise<string | undefined> {
    const delivery = this.#delivery;
    const { destination, match, signal } = this.#order;
    const facts = { match: matchWithin(match, payload), keyed: destination.idempotent, at: this.#deliveries.now() };
    const create = delivery.create ?? { id, payload, ...facts };
    try {
      const destinationId = await this.#write({ create }, () =>
        destination.create(payload, { signal, idempotencyKey: id }),
      );
      this.unsaved = { op: 'create', destinationId, id, payload };
      Object.assign(delivery, {
        destinationId,
        sent: payload,
        create: undefined,
        pending: undefined,
        resend: undefined,
      });
      this.#result = 'created';
      return undefined;
    } catch (error) {
      if (error instanceof ConnectorError && error.existingId !== undefined) return error.existingId;
      throw error;
    }
  }

  /** A destination may use an id again once its record is deleted, so a new record takes its id from an older owner. */
  #linkCreated(): Promise<Delivery | undefined> {
    return this.#link((other) => other.deleting === true || other.linkedIn !== this.#deliveries.run);
  }

  /** Resolves to the delivery that has this record, if another one does. */
  async #adopt(destinationId: string, record?: DestinationRecord): Promise<Delivery | undefined> {
    const { destination, payload } = this.#order;
    const holds = payload && record && differencesFrom(payload, record.fields, destination).length === 0;
    const facts = { destinationId, sent: holds ? payload : undefined, create: undefined, pending: undefined };
    Object.assign(this.#delivery, facts, { resend: undefined });
    if (this.#result === 'unchanged') this.#result = 'adopted';
    const owner = await this.#link(isUnclaimed);
    if (!owner && !record && payload) await this.#restore(destinationId);
    return owner;
  }

  /** If this is cut short, the update finds the record gone, and the create that follows leads here again. */
  async #restore(destinationId: string): Promise<void> {
    const { destination, signal } = this.#order;
    this.#order.onWrite?.();
    await destination.restore?.(destinationId, { signal }).catch((error) => isGone(error) || Promise.reject(error));
  }

  async #link(mayTakeFrom: (other: Delivery) => boolean): Promise<Delivery | undefined> {
    this.#delivery.linkedIn = this.#deliveries.run;
    const owner = await this.#deliveries.link(this.#delivery, mayTakeFrom);
    this.unsaved = undefined;
    if (owner) {
      unlink(this.#delivery);
      this.#result = 'unchanged';
    }
    return owner;
  }

  /** False if the record is gone. */
  async #update(payload: JsonObject): Promise<boolean> {
    const delivery = this.#delivery;
    const { destination, onlyChanged: partial = false, signal } = this.#order;
    const { destinationId, sent, doubted = [] } = delivery;
    const earlier = (sent ? [sent, ...doubted] : doubted) as JsonObject[];
    const data = updateFor(payload, earlier, partial && sent !== undefined && !delivery.resend);
    const idempotencyKey = await this.#idAfterEarlier(['update', destinationId!, data]);
    const intent = { doubted: doubted.some((other) => isSame(other, payload)) ? doubted : [...doubted, payload] };
    try {
      await this.#write(intent, () => {
        this.unsaved = { op: 'update', destinationId: destinationId!, payload };
        return destination.update(destinationId!, data, { signal, idempotencyKey, partial });
      });
    } catch (error) {
      if (!isGone(error)) throw error;
      unlink(delivery);
      this.#result = 'unchanged';
      return false;
    }
    Object.assign(delivery, { sent: payload, doubted: undefined, pending: undefined, resend: undefined });
    if (this.#result === 'unchanged') this.#result = 'updated';
    await this.#deliveries.save(delivery);
    return true;
  }

  async #remove(): Promise<void> {
    const delivery = this.#delivery;
    const { destination, signal } = this.#order;
    const { destinationId } = delivery;
    if (destinationId !== undefined) {
      const idempotencyKey = this.#idFor(['delete', destinationId]);
      try {
        await this.#write({ deleting: true }, () => {
          this.unsaved = { op: 'delete', destinationId };
          return destination.delete(destinationId, { signal, idempotencyKey });
        });
      } catch (error) {
        if (!isGone(error)) throw error;
      }
      this.#result = 'deleted';
    }
    unlink(delivery);
    await this.#deliveries.save(Object.assign(delivery, { failure: undefined }));
  }

  /** Finds out what became of a create, by a lookup or by sending it again as it was. */
  async #settle(create: DoubtedCreate): Promise<void> {
    const lookup = this.#lookupFor(create);
    // Sending it again is exact, but would make a record that may no longer be wanted.
    const repeat = this.#canRepeat(create) && (!lookup || isSame(create.payload, this.#order.payload));
    if (repeat) await this.#repeat(create);
    else if (lookup) await this.#lookUp(create, lookup);
    else await this.#takeWord(create);
    this.#delivery.create = undefined;
  }

  /** Only a person can tell: by giving the record's id, or with `resend`. */
  async #takeWord(create: DoubtedCreate): Promise<void> {
    const known = await this.#getKnown();
    if (known) await this.#adopt(known.id, known);
    else if (!create.dismissed) throw new Undecidable('A create was sent, and no answer to it was recorded.');
  }

  async #repeat(create: DoubtedCreate): Promise<void> {
    try {
      const existingId = await this.#create(create.payload as JsonObject, create.id);
      if (existingId !== undefined) await this.#adopt(existingId);
      else await this.#link(isUnclaimed);
    } catch (error) {
      // Had the first one landed, the destination would have said so rather than refuse its twin.
      if (!(error instanceof ConnectorError) || !isRefusal(error)) throw error;
      // A conflict is also the answer while the first request with this key is still at work.
      if (error.failure === 'duplicate' && this.#mayBeInFlight(create)) {
        throw new ConnectorError('transient', error.message, { hint: 'Run again in ten minutes.' });
      }
    }
  }

  async #lookUp(create: DoubtedCreate, match: JsonObject): Promise<void> {
    const { destination, settleMs = 0, signal } = this.#order;
    let found = await destination.find(match, { signal });
    if (found.length === 0 && settleMs > 0 && this.#mayBeInFlight(create)) {
      await wait(settleMs, signal);
      found = await destination.find(match, { signal });
    }
    if (found.length > 1) throw severalMatch(found, match);
    if (!found[0]) return;
    this.#result = 'created';
    // It may hold fields of the old payload that the new one lacks.
    const moved = this.#order.payload !== undefined && !isSame(create.payload, this.#order.payload);
    if (moved) this.#delivery.doubted = [create.payload];
    await this.#adopt(found[0].id, found[0]);
  }

  /** The lookup that was saved with a create or, if `match` was added since, one that is made for its payload. */
  #lookupFor(create: DoubtedCreate): JsonObject | undefined {
    return matchWithin(this.#order.match, create.payload as JsonObject) ?? (create.match as JsonObject | undefined);
  }

  #canRepeat({ payload, at, keyed }: DoubtedCreate): boolean {
    const { destination } = this.#order;
    const remembered = this.#deliveries.now() - at < (destination.idempotentForMs ?? Number.POSITIVE_INFINITY);
    return (keyed && destination.idempotent && remembered) || destination.isUnique?.(payload as JsonObject) === true;
  }

  #mayBeInFlight({ at }: { at: number }): boolean {
    return this.#deliveries.now() - at < IN_FLIGHT_MS;
  }

  /** A write keeps its id until it is acknowledged or refused, or another takes its place. */
  #idFor(write: Value): string {
    const of = hashOf(write);
    if (this.#delivery.pending?.of !== of) {
      const id = [this.#order.changeId, this.#deliveries.newId()].filter(Boolean).join('-');
      this.#delivery.pending = { id, of, at: this.#deliveries.now() };
    }
    return this.#delivery.pending.id;
  }

  async #idAfterEarlier(write: Value): Promise<string> {
    const { doubted, pending } = this.#delivery;
    if (doubted && pending?.of !== hashOf(write)) await this.#letEarlierLand();
    return this.#idFor(write);
  }

  /** A write that got no answer may still be on its way, and must not land after the next. */
  async #letEarlierLand(): Promise<void> {
    const { settleMs = 0, signal } = this.#order;
    const { pending } = this.#delivery;
    if (pending && settleMs > 0 && this.#mayBeInFlight(pending)) await wait(settleMs, signal);
  }

  /** Saves `doubt`, then sends. A failure that certainly changed nothing takes back this doubt, and no earlier one. */
  async #write<T>(doubt: Pick<Delivery, 'create' | 'doubted' | 'deleting'>, send: () => Promise<T>): Promise<T> {
    const delivery = this.#delivery;
    const { signal } = this.#order;
    const { create, doubted, deleting } = delivery;
    signal.throwIfAborted();
    await this.#deliveries.save(Object.assign(delivery, doubt));
    this.#order.onWrite?.();
    try {
      return await send();
    } catch (error) {
      const definite = error instanceof ConnectorError ? error.failure !== 'in-doubt' : error === signal.reason;
      if (!definite) throw error;
      this.unsaved = undefined;
      // Some APIs answer a key that they have refused with the same refusal, whatever was mended since.
      if (isRefusal(error)) delivery.pending = undefined;
      await this.#deliveries.save(Object.assign(delivery, { create, doubted, deleting }));
      throw error;
    }
  }
}

export function isRefusal(error: unknown): boolean {
  return error instanceof ConnectorError && (error.failure === 'refused' || error.failure === 'duplicate');
}

function isUnclaimed({ stray, deleting }: Delivery): boolean {
  return stray === true && !deleting;
}

function isGone(error: unknown): boolean {
  return error instanceof ConnectorError && error.failure === 'gone';
}

function severalMatch(found: readonly DestinationRecord[], match: JsonObject): ConnectorError {
  const ids = listOf(found.slice(0, 2).map(({ id }) => quote(id)));
  return new ConnectorError('refused', `Several records match ${stringifyJson(match)}, among them ${ids}.`, {
    hint: 'Merge them at the destination, or add a field to "match" that tells them apart.',
  });
}

function takenBy(owner: Delivery): ConnectorError {
  const record = `the record ${quote(owner.destinationId!)}, which belongs to the key ${stringifyJson(owner.key)}`;
  return new ConnectorError('refused', `At the destination this is ${record}.`, {
    hint: 'Two source records cannot share one there. If that key is being changed or deleted, the next run succeeds.',
  });
}
