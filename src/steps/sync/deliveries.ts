import type { Engine, EngineRun, Hold } from '../../changes/engine.ts';
import type { Value } from '../../core/value.ts';
import type { CollectionRef } from '../../ledger/collections.ts';
import {
  deliveriesRef,
  digestOf,
  ensureDeliveryCollection,
  findDeliveryCollection,
  placeOf,
  readDeliveries,
  readVersions,
  writeDeliveries,
} from '../../ledger/deliveries.ts';
import { type Delivery, unlink } from '../../ledger/delivery.ts';
import type { Sql } from '../../ledger/store.ts';
import { Batcher } from '../../pipeline/batcher.ts';
import type { StepContext } from '../../pipeline/step.ts';
import { Turns } from './turns.ts';

/** Someone else has saved this key since it was read: another worker of the run, or `resend`. */
export class Overtaken extends Error {}

interface Save {
  delivery: Delivery;
  /** Present if the delivery has a new destination id, which another one may have too. */
  mayTakeFrom?: (other: Delivery) => boolean;
}

/**
 * One collection's deliveries, as a run works on them. The run's lease keeps other runs out, and each key's version
 * keeps the run's own workers from undoing each other. Reads and saves that are ready at once share a transaction.
 */
export class Deliveries {
  /** By key, and by what a record is looked up by. */
  readonly turns = { key: new Turns(), match: new Turns() };
  /** In a dry run: the digests of the keys that would have been created. */
  readonly planned = new Set<string>();
  readonly #engine: Engine;
  readonly #run: EngineRun;
  readonly #ref: CollectionRef;
  readonly #reads = new Batcher((digests: string[]) => this.#readAll(digests));
  readonly #saves = new Batcher((saves: Save[]) => this.#saveAll(saves));
  #lease: Promise<Hold> | undefined;
  #id: number | undefined;

  private constructor(engine: Engine, run: EngineRun, name: string) {
    this.#engine = engine;
    this.#run = run;
    this.#ref = deliveriesRef(engine.environment, name);
  }

  /** The same for every step of a run, and of the pipelines that it calls. */
  static of(context: StepContext, name: string): Deliveries {
    const open = context.shared(Deliveries, () => new Map<string, Deliveries>(), 'all-runs');
    if (!open.has(name)) open.set(name, new Deliveries(context.engine, context.entryRun, name));
    return open.get(name)!;
  }

  get name(): string {
    return this.#ref.name;
  }

  get run(): string {
    return this.#run.id;
  }

  now(): number {
    return this.#engine.context.host.now();
  }

  newId(): string {
    return this.#engine.context.host.newId();
  }

  /** Takes the lease. What is read afterwards, no other run can change. */
  hold(): Promise<Hold> {
    this.#lease ??= this.#run.hold(this.#ref.name).finally(() => {
      // It may have been reset since it was last read.
      this.#id = undefined;
    });
    return this.#lease;
  }

  read(of: { key: Value } | Delivery): Promise<Delivery | undefined> {
    return this.#reads.add(digestOf(of));
  }

  /** Resolves once it is durable. Rejects with `Overtaken`. A `patient` save may wait a moment to share a commit. */
  async save(delivery: Delivery, patient = false): Promise<void> {
    await this.#saves.add({ delivery }, patient);
  }

  /** Saves a delivery with its new destination id, unless another keeps that id. It then resolves to that one. */
  link(delivery: Delivery, mayTakeFrom: (other: Delivery) => boolean): Promise<Delivery | undefined> {
    return this.#saves.add({ delivery, mayTakeFrom });
  }

  /** Writes past both fences. That is only for telling of a write that was sent before they closed. */
  amend<T>(body: (sql: Sql, collection: number) => Promise<T>): Promise<T | undefined> {
    return this.#engine.store.write({ lock: this.#ref.identity }, async (sql) => {
      const collection = await findDeliveryCollection(sql, this.#ref);
      return collection === undefined ? undefined : body(sql, collection);
    });
  }

  #readAll(digests: string[]): Promise<(Delivery | undefined)[]> {
    return this.#engine.store.read(async (sql) => {
      this.#id ??= await findDeliveryCollection(sql, this.#ref);
      const found = this.#id === undefined ? [] : await readDeliveries(sql, this.#id, 'digest', digests);
      const byDigest = new Map(found.map((delivery) => [digestOf(delivery), delivery]));
      return digests.map((digest) => byDigest.get(digest));
    });
  }

  async #saveAll(saves: Save[]): Promise<(Delivery | Overtaken | undefined)[]> {
    return (await this.hold()).write(async (sql) => {
      const collection = this.#id ?? (await ensureDeliveryCollection(sql, this.#ref));
      const digests = saves.map(({ delivery }) => digestOf(delivery));
      const versions = await readVersions(sql, collection, digests);
      const places = saves.flatMap(({ delivery, mayTakeFrom }) => (mayTakeFrom ? [placeOfLinked(delivery)] : []));
      const linked = await readDeliveries(sql, collection, 'place', places);
      const owners = new Map(linked.map((owner) => [placeOfLinked(owner), owner]));
      const writes = new Map<string, Delivery>();

      const results = saves.map(({ delivery, mayTakeFrom }, index) => {
        const digest = digests[index]!;
        if (writes.has(digest) || versions.get(digest) !== delivery.version) return new Overtaken();
        if (mayTakeFrom) {
          const place = placeOfLinked(delivery);
          const stored = owners.get(place);
          const owner = stored && (writes.get(digestOf(stored)) ?? stored);
          if (owner && digestOf(owner) !== digest && owner.destinationId === delivery.destinationId) {
            if (!mayTakeFrom(owner)) return owner;
            const loser = { ...owner };
            unlink(loser);
            writes.set(digestOf(loser), loser);
          }
          owners.set(place, delivery);
        }
        writes.set(digest, delivery);
        return undefined;
      });
      await writeDeliveries(sql, collection, writes.values(), this.newId());
      return results;
    });
  }
}

function placeOfLinked({ location, destinationId }: Delivery): string {
  return placeOf(location, destinationId!);
}
