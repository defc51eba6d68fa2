import type { Records } from '../../changes/public.ts';
import { DeltamarkError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { Fields, Value } from '../../core/value.ts';
import type { Beside, ItemSource } from '../item.ts';
import type { Delivery } from '../step.ts';
import { Gate } from './gate.ts';
import type { Comparison, Graph } from './graph.ts';
import { Lineage, type Traveller } from './lineage.ts';
import type { Tally } from './tally.ts';
import { type Host, Visit } from './visit.ts';
import { Walk } from './walk.ts';

/** How many items may wait for whoever takes them from `produce`. */
const PRODUCED = 500;
/** How many changes may be on their way or waiting for their commit. */
const OPEN_CHANGES = 5000;

/** An item between two phases of a run. */
export interface Carried {
  readonly value: Value;
  readonly beside: Beside;
}

/**
 * The phases of a run. One process calls `run`. To spread the work, one process calls `stage` or `produce`,
 * and any number then call `deliver` or `push` for a batch each. A phase that cannot go on stops the run.
 */
export class Flow {
  readonly #graph: Graph;
  readonly #host: Host;
  readonly #walk: Walk;
  readonly #comparison: Comparison | undefined;
  /** Where the compared records were read, so that `mark_processed` knows a change's row. */
  #readFrom: ItemSource | undefined;
  #config: { value: unknown } | undefined;

  constructor(graph: Graph, host: Host, tally: Tally) {
    this.#graph = graph;
    this.#host = host;
    this.#walk = new Walk(host, tally);
    this.#comparison = graph.entries.find((node) => node.kind === 'compare');
  }

  async run(start: Carried): Promise<void> {
    if (!this.#comparison)
      return this.#through((root) => this.#walk.send(headOf(start, root), this.#graph.entries[0]!));
    await this.stage(start);
    await this.deliver(start);
  }

  /** The items that come out of the first `steps` steps. Unless `partial`, throws rather than end with one missing. */
  async *produce(start: Carried, steps: number, partial = true): AsyncIterable<Carried> {
    const { halt } = this.#host;
    const room = new Gate(PRODUCED);
    const ready: Carried[] = [];
    let [ended, wake] = [false, (): void => {}];
    this.#walk.outlet = {
      at: this.#graph.entries[steps]!,
      take({ value, beside }) {
        if (halt.stopped) return undefined;
        ready.push({ value, beside });
        wake();
        return room.enter();
      },
      lose(step, reason) {
        if (!partial) halt.stop(incomplete(step, reason));
      },
    };
    const walking = this.#through((root) => this.#walk.send(headOf(start, root), this.#graph.entries[0]!)).then(() => {
      ended = true;
      wake();
    });
    try {
      while (ready.length > 0 || !ended) {
        halt.signal.throwIfAborted();
        if (ready.length === 0) await new Promise<void>((resolve) => (wake = resolve));
        else {
          room.leave();
          yield ready.shift()!;
        }
      }
      halt.signal.throwIfAborted();
    } finally {
      // The taker has failed. Its own error becomes the run's, so this one only ends the steps.
      if (!ended) halt.hush();
      for (const _ of ready.splice(0)) room.leave();
      await walking;
      this.#walk.outlet = undefined;
    }
  }

  /** Takes items through the steps from index `from` on. */
  push(items: Iterable<Carried> | AsyncIterable<Carried>, from: number): Promise<void> {
    return this.#through(async (lineage) => {
      for await (const item of items) {
        lineage.join();
        await this.#walk.send({ ...headOf(item, lineage), head: false }, this.#graph.entries[from]!);
      }
      lineage.leave();
    });
  }

  /** Takes the records to the comparison, which stages their changes. */
  async stage(start: Carried): Promise<void> {
    const { handler, counts } = this.#comparison!;
    const config = await this.#configOf(start);
    const extract = await this.#extract(start);
    const records = extract ?? this.#records(start, handler.isPartial(config));
    try {
      const { added, updated, deleted, unchanged, rejected } = await handler.stage(records, config, this.#visit(start));
      counts.in = added + updated + unchanged + rejected;
      counts.filtered = unchanged;
      Object.assign(counts.counts, { added, updated, deleted }, rejected > 0 && { rejected });
      if (extract) Object.assign((this.#graph.entries[0] as Comparison).counts, { in: 1, out: counts.in });
    } catch (error) {
      if (!this.#host.halt.isEcho(error)) counts.failed++;
      throw error;
    }
  }

  /** Releases the staged changes, or a range of them, down their paths, and commits those that get through. */
  async deliver(start: Carried, range?: { from: number; to: number }): Promise<void> {
    const { handler, paths, counts } = this.#comparison!;
    const { halt } = this.#host;
    const config = await this.#configOf(start);
    const open = new Gate(OPEN_CHANGES);
    halt.signal.throwIfAborted();
    await this.#through(async (root) => {
      for await (const delivery of handler.release(config, range)) {
        await open.enter();
        const lineage = new Lineage(root, (ended) => this.#settle(delivery, ended).finally(open.leave));
        const ordinal = (range?.from ?? 0) + ++counts.out;
        await this.#walk.send(this.#travellerOf(delivery, ordinal, lineage), paths[delivery.change.op]);
        if (halt.stopped) break;
      }
      root.leave();
    });
  }

  /** Resolves when everything that `feed` sent has ended. `feed` is given one count of the lineage, to leave or hand on. */
  #through(feed: (root: Lineage) => Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const root = new Lineage(undefined, () => resolve());
      feed(root).catch((error) => {
        this.#host.halt.stop(error);
        root.leave();
      });
    });
  }

  async #settle(delivery: Delivery, { trouble, wrote }: Lineage): Promise<void> {
    try {
      await (trouble === undefined ? delivery.commit() : delivery.fail(trouble, wrote));
    } catch (error) {
      this.#host.halt.stop(error);
    }
  }

  #travellerOf({ collection, change }: Delivery, ordinal: number, lineage: Lineage): Traveller {
    const value = change.after ?? change.before;
    const source = { connector: this.#readFrom?.connector, table: this.#readFrom?.table, value };
    return {
      value,
      beside: { source, change: { collection, change } },
      head: false,
      wrote: false,
      ordinal,
      guards: [],
      lineage,
    };
  }

  /** A file that goes straight to the comparison is compared as the table or document it is, and mostly unparsed. */
  async #extract(start: Carried): Promise<Records | undefined> {
    const [first, second] = this.#graph.entries;
    if (first?.kind !== 'work' || second !== this.#comparison || !first.handler.extract) return undefined;
    return first.handler.extract(await new Visit(headOf(start), first, this.#host).config());
  }

  async *#records(start: Carried, partial: boolean): AsyncIterable<Fields> {
    for await (const { value, beside } of this.produce(
      start,
      this.#graph.entries.indexOf(this.#comparison!),
      partial,
    )) {
      this.#readFrom ??= beside.source;
      yield value as Fields;
    }
  }

  async #configOf(start: Carried): Promise<unknown> {
    this.#config ??= { value: await this.#visit(start).config() };
    return this.#config.value;
  }

  #visit(start: Carried): Visit {
    return new Visit(headOf(start), this.#comparison!, this.#host);
  }
}

function headOf({ value, beside }: Carried, lineage = new Lineage(undefined, () => {})): Traveller {
  return { value, beside, head: true, wrote: false, ordinal: undefined, guards: [], lineage };
}

function incomplete(step: string, reason: string): DeltamarkError {
  return new DeltamarkError(
    'BAD_INPUT',
    `An item did not get past ${quote(step)}, so the records are incomplete: ${reason}`,
    {
      hint: 'Nothing was released, since the missing record would count as deleted. Mend it, or set "partial: true" to find no deletes.',
    },
  );
}
