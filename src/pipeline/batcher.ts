import { isFatal } from './run/halt.ts';

const PATIENCE_MS = 20;

/**
 * Gathers the jobs that are ready at once and does them together. A batch starts as soon as the event loop turns and the
 * batch before it has ended. It waits for more, briefly, only while all its jobs are `patient`.
 */
export class Batcher<Job, Result = void> {
  readonly #work: (jobs: Job[]) => Promise<(Result | Error)[]>;
  #waiting: { job: Job; resolve(result: Result): void; reject(error: unknown): void }[] = [];
  #busy = false;
  #due = false;
  #patience: NodeJS.Timeout | undefined;

  /** `work` gives each job's result, or the error that fails that job alone. If it throws, all fail. */
  constructor(work: (jobs: Job[]) => Promise<(Result | Error)[]>) {
    this.#work = work;
  }

  add(job: Job, patient = false): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ job, resolve, reject });
      if (patient) this.#patience ??= setTimeout(() => this.#hurry(), PATIENCE_MS);
      else this.#hurry();
    });
  }

  #hurry(): void {
    this.#due = true;
    if (this.#busy) return;
    this.#busy = true;
    setImmediate(() => void this.#flush());
  }

  async #flush(): Promise<void> {
    const batch = this.#waiting;
    clearTimeout(this.#patience);
    [this.#waiting, this.#due, this.#patience] = [[], false, undefined];
    try {
      const results = await this.#work(batch.map(({ job }) => job));
      for (const [index, { resolve, reject }] of batch.entries()) {
        const result = results[index] as Result | Error;
        if (result instanceof Error) reject(result);
        else resolve(result);
      }
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.#busy = false;
    if (this.#due) this.#hurry();
  }
}

/** A `Batcher` for work that takes all jobs or none. Where one job spoils a batch, halving finds it and spares the rest. */
export function allOrNoneBatcher<Job, Result = void>(work: (jobs: Job[]) => Promise<Result[]>): Batcher<Job, Result> {
  const attempt = async (jobs: Job[]): Promise<(Result | Error)[]> => {
    try {
      return await work(jobs);
    } catch (error) {
      if (!(error instanceof Error)) throw error;
      if (jobs.length === 1 || isFatal(error)) return jobs.map(() => error);
      const half = jobs.length >> 1;
      return [...(await attempt(jobs.slice(0, half))), ...(await attempt(jobs.slice(half)))];
    }
  };
  return new Batcher(attempt);
}

/** Makes a value for each name when it is first asked for. */
export function perName<T>(make: (name: string) => T): (name: string) => T {
  const made = new Map<string, T>();
  return (name) => {
    if (!made.has(name)) made.set(name, make(name));
    return made.get(name)!;
  };
}
