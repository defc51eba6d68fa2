import { setImmediate } from 'node:timers/promises';
import { DeltamarkError } from '../../../src/core/errors.ts';
import { MINUTE, storeFault } from '../support/world.ts';

/** `during` rolls a transaction back after its last statement. `after` lets a call take effect and hides that it did. */
export const FAULTS = ['before', 'during', 'after'].flatMap((when) =>
  ['error', 'kill'].map((kind) => ({ when, kind })),
);

/** What a job may run into without any fault. */
const ORDINARY = ['COLLECTION_BUSY', 'RUN_SUPERSEDED', 'RUN_ENDED', 'NOT_FOUND'];

export class DestinationError extends Error {
  constructor(inDoubt) {
    super(inDoubt ? 'timeout' : 'refused');
    this.inDoubt = inDoubt;
  }
}

/**
 * Runs jobs as processes that overlap. Each waits before every call to the store or the destination, and the seed
 * decides whose call is next and whether it meets a fault.
 */
export class Scheduler {
  /** Gives the fault for the next call, if any. It is told whether the job has reached the destination yet. */
  nextFault = () => undefined;
  /** Runs between calls, and is told whether every job is stalled. Gives whether it started a job. */
  meanwhile = () => false;
  trace = [];
  counts = { jobs: 0, calls: 0, faults: 0 };
  #world;
  #random;
  #idle = [];
  #jobs = new Set();
  #turn = 0;

  constructor(world, random) {
    this.#world = world;
    this.#random = random;
  }

  /** Starts `body(job)`. Afterwards `job.succeeded` tells whether it got to its end. */
  start(name, body) {
    const job = {
      name: `${name}#${++this.counts.jobs}`,
      waiting: [],
      busy: 0,
      wakes: 0,
      faulted: false,
      spared: false,
    };
    this.#jobs.add(job);
    job.started = this.#wait(job).then(async () => {
      try {
        await this.#attach(job);
        await body(job);
        job.succeeded = true;
      } catch (error) {
        this.trace.push(`${job.name} fails: ${error.code ?? error.message}`);
        const codes = job.faulted ? [...ORDINARY, 'STORE_UNAVAILABLE'] : ORDINARY;
        const expected =
          error instanceof DeltamarkError ? codes.includes(error.code) : error instanceof DestinationError;
        if (!expected) job.surprise = error;
      }
      this.#detach(job);
      job.done = true;
    });
    return job;
  }

  /** Lets the job's process exit, and goes on in another. */
  async restart(job) {
    if (job.killed) throw storeFault();
    this.#world.kill(job.ledger);
    await this.#attach(job);
  }

  /** Makes the call `effect(rollback)` when its turn comes. `failure(tookEffect)` is the error for a fault. */
  async call(job, label, effect, failure) {
    job.sending ||= label !== 'store';
    if (!job.killed) await this.#wait(job);
    if (job.killed) throw failure(false);
    const { when, kind } = (job.spared ? undefined : this.nextFault(job.sending)) ?? {};
    this.counts.calls++;
    this.trace.push(`${job.name} ${label}${when ? ` [${kind} ${when}]` : ''}`);
    job.busy++;
    try {
      const result = when === 'before' ? undefined : await effect(when === 'during' ? failure(false) : undefined, kind);
      if (when && !job.spared) throw failure(when === 'after');
      return result;
    } finally {
      job.busy--;
      if (when && !job.spared) this.#inflict(job, kind);
    }
  }

  /** Resolves when every job has ended. A job may stall at any call: early, or once it has begun to send. */
  async drive({ stalls = 0, earlyStalls = 0 } = {}) {
    for (;;) {
      const jobs = await this.#whenAllWait();
      if (jobs.length === 0) return;
      const awake = jobs.filter(({ wakes }) => wakes <= this.#turn);
      if (this.meanwhile(awake.length === 0)) continue;
      const job = this.#random.pick(awake.length > 0 ? awake : jobs);
      this.#turn++;
      if (this.#random.chance(job.sending ? stalls : earlyStalls)) {
        this.trace.push(`${job.name} stalls past its lease`);
        this.#world.now += 2 * MINUTE;
        job.wakes = this.#turn + this.#random.below(40);
      } else {
        job.waiting.splice(this.#random.below(job.waiting.length), 1)[0]();
      }
    }
  }

  async #whenAllWait() {
    do await setImmediate();
    while ([...this.#jobs].some((job) => job.busy > 0 || (!job.done && job.waiting.length === 0)));
    for (const job of this.#jobs) {
      if (job.surprise) throw job.surprise;
      if (job.done && job.waiting.length === 0) this.#jobs.delete(job);
    }
    return [...this.#jobs];
  }

  #wait(job) {
    return new Promise((resolve) => job.waiting.push(resolve));
  }

  #inflict(job, kind) {
    this.counts.faults++;
    job.faulted = true;
    if (kind !== 'kill') return;
    job.killed = true;
    this.#world.kill(job.ledger, { elsewhere: this.#random.chance(0.2) });
  }

  /** Half the jobs run in a process that has served others, and has their caches. */
  async #attach(job) {
    const process = (this.#random.chance(0.5) && this.#idle.shift()) || {};
    const intercept = (call) => this.call(process.job, 'store', call, storeFault);
    process.ledger ??= await this.#world.open({ intercept });
    Object.assign(process, { job });
    Object.assign(job, { process, ledger: process.ledger });
  }

  #detach(job) {
    if (!job.killed && job.process) this.#idle.push(job.process);
  }
}
