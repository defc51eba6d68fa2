import type { Engine } from '../../../changes/engine.ts';
import type { DestinationRecord } from '../../../connectors/capabilities.ts';
import type { JsonObject } from '../../../connectors/json.ts';
import { stringifyJson } from '../../../core/json.ts';
import { everyDelivery, listDeliveryCollections, placeOf, readDeliveries } from '../../../ledger/deliveries.ts';
import type { Delivery } from '../../../ledger/delivery.ts';
import { Gate } from '../../../pipeline/run/gate.ts';
import { isCurrent } from '../order.ts';
import { differencesFrom } from '../payload.ts';
import { elsewhere, type Terminus } from '../routes.ts';
import type { Expectation } from './expectations.ts';
import type { Mismatch, VerifyOptions } from './report.ts';
import type { Survey, Surveyed } from './survey.ts';

/** How many records are read by id at once. */
const READS = 8;

/** A mismatch, with what a repair needs. */
export type Finding = Mismatch & Pick<Expectation, 'route' | 'upstream'>;

/** Compares one collection's source, ledger and destination. */
export class Audit {
  readonly findings: Finding[] = [];
  equal = 0;
  readonly #engine: Engine;
  readonly #survey: Survey;
  readonly #surveyed: Surveyed;
  readonly #options: VerifyOptions & { signal?: AbortSignal | undefined };
  readonly #reads = new Gate(READS);
  readonly #doubtedCreates: Delivery[] = [];

  constructor(
    engine: Engine,
    survey: Survey,
    surveyed: Surveyed,
    options: VerifyOptions & { signal?: AbortSignal | undefined },
  ) {
    this.#engine = engine;
    this.#survey = survey;
    this.#surveyed = surveyed;
    this.#options = options;
  }

  async run(): Promise<void> {
    const { store, environment } = this.#engine;
    const { name, expectations, termini } = this.#surveyed;
    const collections = await store.read((sql) => listDeliveryCollections(sql, environment));
    const own = collections.find((collection) => collection.name === name);
    for await (const page of own ? everyDelivery((body) => store.read(body), own.id) : []) {
      for (const delivery of page) if (!delivery.stray) this.#join(delivery);
    }
    const others = collections.filter((collection) => collection !== own).map(({ id }) => id);
    for (const terminus of this.#options.byId ? [] : termini.values()) await this.#list(terminus, others);
    // A list that others write to may skip a record, so one that it lacked is asked for by itself.
    for (const page of expectations.unmet()) await Promise.all(page.map((expected) => this.#check(expected)));
  }

  /** Adds what the ledger knows of a key to what the source wants of it. */
  #join(delivery: Delivery): void {
    const { name, expectations, termini, moves } = this.#surveyed;
    const { key, destinationId, route, upstream, failure, create } = delivery;
    const location = moves.get(delivery.location) ?? delivery.location;
    const given = expectations.get(key);
    if (destinationId === undefined) {
      if (create) this.#doubtedCreates.push({ ...delivery, location });
      const undecided = failure?.state === 'in-doubt' && !create?.dismissed;
      if (given && (failure || create)) expectations.put({ ...given, behind: reasonOf(delivery), undecided });
      return;
    }
    if (given && given.location !== location) throw elsewhere(name, delivery, given.location);
    const terminus = termini.get(location) ?? this.#survey.terminusOf(delivery);
    // Another pipeline's record at another destination.
    if (!terminus) return;
    termini.set(location, terminus);
    const kept = this.#options.partial ? ((delivery.sent ?? {}) as JsonObject) : undefined;
    const expected = given ?? { key, payload: kept, location, route, upstream };
    const behind = isCurrent(delivery, expected.payload) ? undefined : reasonOf(delivery);
    expectations.put({ ...expected, destinationId, behind }, placeOf(location, destinationId));
  }

  async #list(terminus: Terminus, others: readonly number[]): Promise<void> {
    const { destination, location } = terminus;
    const unknown = new Map<string, Finding>();
    for await (const page of destination.list({ signal: this.#options.signal })) {
      const places = page.map(({ id }) => placeOf(location, id));
      const claimed = await this.#claimedBy(others, places);
      const checks = page.map((record, index) => {
        const expected = this.#surveyed.expectations.meet(places[index]!);
        if (expected === undefined && !claimed.has(record.id)) unknown.set(record.id, this.#unknown(record, terminus));
        return typeof expected === 'object' ? this.#check(expected, record) : undefined;
      });
      await Promise.all(checks);
    }
    for (const finding of unknown.values()) this.findings.push(finding);
  }

  /** A record that holds what a create in doubt sent may be that one, and is not for a repair to delete. */
  #unknown({ id, fields }: DestinationRecord, { destination, location, route }: Terminus): Finding {
    const twin = this.#doubtedCreates.find(
      (delivery) =>
        delivery.location === location &&
        differencesFrom(delivery.create!.payload as JsonObject, fields, destination).length === 0,
    );
    const reason = twin
      ? `It holds what was sent for the key ${stringifyJson(twin.key)}, whose create is in doubt.`
      : 'The ledger does not know it.';
    return { kind: 'extra', destinationId: id, location, reason, route, ...(twin && { inDoubt: true }) };
  }

  /** The ids among these places that other collections deliver to. */
  #claimedBy(collections: readonly number[], places: readonly string[]): Promise<Set<string | undefined>> {
    return this.#engine.store.read(async (sql) => {
      const ids = new Set<string | undefined>();
      for (const collection of collections) {
        for (const { destinationId } of await readDeliveries(sql, collection, 'place', places)) ids.add(destinationId);
      }
      return ids;
    });
  }

  async #check(expected: Expectation, listed?: DestinationRecord): Promise<void> {
    const { key, payload, destinationId, location, route, upstream, behind, undecided } = expected;
    const { destination } = this.#surveyed.termini.get(location)!;
    const found = (kind: Finding['kind'], reason: string, more?: Partial<Finding>): void =>
      void this.findings.push({
        kind,
        key,
        ...(destinationId !== undefined && { destinationId }),
        location,
        reason,
        ...more,
        ...(undecided && { inDoubt: true }),
        route,
        upstream,
      });
    if (destinationId === undefined) return payload && found('missing', behind ?? 'It has not been delivered yet.');

    const differences = (record: DestinationRecord): Mismatch['fields'] =>
      payload && differencesFrom(payload, record.fields, destination);
    // A list may lag, or leave fields out.
    const record =
      listed && !differences(listed)?.length
        ? listed
        : await this.#reads.pass(() => destination.get(destinationId, { signal: this.#options.signal }));
    const fields = record && differences(record);
    if (!payload) return record && found('extra', 'It is no longer in the source.');
    if (!record) found('missing', 'It was deleted at the destination.');
    else if (fields?.length) found('different', behind ?? 'It was changed at the destination.', { fields });
    else this.equal++;
  }
}

function reasonOf({ failure, resend, create }: Delivery): string {
  if (failure)
    return `${{ retrying: 'Failed', parked: 'Parked', 'in-doubt': 'Parked in doubt' }[failure.state]}: ${failure.reason}`;
  if (create) return 'A create was sent that may have landed. The next run finds out.';
  return resend ? 'It is queued for the next run.' : 'The source has changed since it was delivered.';
}
