import type { Value } from '../../core/value.ts';
import type { Beside } from '../item.ts';
import type { Catcher } from './graph.ts';

const STOPPED = 'The run stopped before this was delivered.';

/** The items that came from one thing: a run's start, a change, or an item that was split. */
export class Lineage {
  /** Whether something outside may have changed for any of them. */
  wrote = false;
  /** Why the first of them that did not get through did not. */
  trouble: string | undefined;
  /** Whether a stop of the run kept any of them from its end. */
  cutShort = false;
  readonly #parent: Lineage | undefined;
  readonly #onEnd: (lineage: Lineage) => Promise<void> | void;
  #open = 1;

  /** Counts as one open item of `parent`, and starts with one of its own. `onEnd` must not fail. */
  constructor(parent: Lineage | undefined, onEnd: (lineage: Lineage) => Promise<void> | void) {
    this.#parent = parent;
    this.#onEnd = onEnd;
    parent?.join();
  }

  stop(): void {
    this.trouble ??= STOPPED;
    this.cutShort = true;
  }

  join(): void {
    this.#open++;
  }

  leave(): void {
    if (--this.#open === 0) void this.#end();
  }

  async #end(): Promise<void> {
    await this.#onEnd(this);
    if (!this.#parent) return;
    this.#parent.wrote ||= this.wrote;
    this.#parent.cutShort ||= this.cutShort;
    this.#parent.trouble ??= this.trouble;
    this.#parent.leave();
  }
}

/** An item on its way, with all that the runner keeps about it. */
export interface Traveller {
  value: Value;
  beside: Beside;
  /** It is the run's start, and no step has given it a value yet. If it fails, the run does. */
  head: boolean;
  /** Something outside may have changed for it, so a stop lets it go on to its end. */
  wrote: boolean;
  /** Its place among the items that its source gave, from 1. */
  readonly ordinal: number | undefined;
  /** The `try` steps that it is inside, outermost first, and its value when it entered each. */
  guards: readonly { readonly catcher: Catcher; readonly value: Value }[];
  readonly lineage: Lineage;
}
