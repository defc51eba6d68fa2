import type { JobInput, JobName, JobResult } from './jobs.ts';
import type { LedgerAddress } from './protocol.ts';
import { type JobOptions, shuttingDown, Thread } from './thread.ts';

/** Long enough to serve a client's next upload from a warm thread; after it the memory goes back. */
const IDLE_MS = 60_000;

/**
 * The service's threads. `read` and `write` are one each and take any number of jobs. A `scan` has a thread to
 * itself, after waiting for one if need be. So has a job run `alone`, which may last hours and never waits.
 */
export class Threads {
  readonly #address: LedgerAddress;
  readonly #all = new Set<Thread>();
  readonly #shared: Record<'read' | 'write', Thread>;
  readonly #idle: { thread: Thread; timer: NodeJS.Timeout }[] = [];
  readonly #waiting: (() => void)[] = [];
  #freeScans: number;
  #closed = false;

  constructor(address: LedgerAddress, scans: number) {
    this.#address = address;
    this.#freeScans = scans;
    this.#shared = { read: this.#add(), write: this.#add() };
  }

  async run<Name extends JobName>(
    lane: 'read' | 'write' | 'scan' | 'alone',
    job: Name,
    input: JobInput<Name>,
    options?: JobOptions,
  ): Promise<JobResult<Name>> {
    if (lane === 'scan') return this.#scan((thread) => thread.run(job, input, options));
    if (lane !== 'alone') return this.#shared[lane].run(job, input, options);
    const thread = this.#add();
    try {
      return await thread.run(job, input, options);
    } finally {
      await this.#retire(thread);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const { timer } of this.#idle.splice(0)) clearTimeout(timer);
    await Promise.all([...this.#all].map((thread) => thread.close()));
  }

  async #scan<T>(body: (thread: Thread) => Promise<T>): Promise<T> {
    if (this.#freeScans > 0) this.#freeScans--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      const warm = this.#idle.pop();
      clearTimeout(warm?.timer);
      const thread = warm?.thread ?? this.#add();
      return await body(thread).finally(() => this.#rest(thread));
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#freeScans++;
    }
  }

  #rest(thread: Thread): void {
    // Threads are taken from the end, so the first has always rested longest.
    const timer = setTimeout(() => this.#retire(this.#idle.shift()!.thread), IDLE_MS).unref();
    this.#idle.push({ thread, timer });
  }

  #add(): Thread {
    if (this.#closed) throw shuttingDown();
    const thread = new Thread(this.#address);
    this.#all.add(thread);
    return thread;
  }

  async #retire(thread: Thread): Promise<void> {
    await thread.close();
    this.#all.delete(thread);
  }
}
