import { Worker } from 'node:worker_threads';
import { Refusal, refusal } from '../refusal.ts';
import type { JobInput, JobName, JobResult } from './jobs.ts';
import type { FromThread, LedgerAddress, Note, ToThread } from './protocol.ts';

export interface JobOptions {
  /** Asks the job to stop. Its promise settles only once it has. */
  signal?: AbortSignal | undefined;
  onNote?: (note: Note) => void;
}

interface Pending extends Pick<JobOptions, 'onNote'> {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

const CLOSE_MS = 2000;

/** A worker thread with its own engine. It starts on first use, and again if it has died. */
export class Thread {
  readonly #address: LedgerAddress;
  readonly #pending = new Map<number, Pending>();
  #worker: Worker | undefined;
  #closed = false;
  #lastId = 0;

  constructor(address: LedgerAddress) {
    this.#address = address;
  }

  async run<Name extends JobName>(
    job: Name,
    input: JobInput<Name>,
    options: JobOptions = {},
  ): Promise<JobResult<Name>> {
    if (this.#closed) throw shuttingDown();
    this.#worker ??= this.#start();
    const id = ++this.#lastId;
    const abort = (): void => this.#send({ abort: id });
    try {
      return (await new Promise<unknown>((resolve, reject) => {
        this.#pending.set(id, { resolve, reject, onNote: options.onNote });
        this.#send({ id, job, input });
        if (options.signal?.aborted) abort();
        options.signal?.addEventListener('abort', abort);
      })) as JobResult<Name>;
    } finally {
      this.#pending.delete(id);
      options.signal?.removeEventListener('abort', abort);
    }
  }

  /** A thread that is too busy to close its ledger is ended, which the ledger survives like any crash. */
  async close(): Promise<void> {
    this.#closed = true;
    const worker = this.#worker;
    if (!worker) return;
    const timer = setTimeout(() => worker.terminate(), CLOSE_MS);
    this.#send({ close: true });
    await new Promise((resolve) => worker.once('exit', resolve));
    clearTimeout(timer);
  }

  #send(message: ToThread): void {
    this.#worker?.postMessage(message);
  }

  #start(): Worker {
    const worker = new Worker(new URL('./worker.js', import.meta.url), { workerData: this.#address });
    let cause: unknown;
    worker.on('message', (message: FromThread) => {
      const pending = this.#pending.get(message.id);
      if ('note' in message) pending?.onNote?.(message.note);
      else if ('trouble' in message) pending?.reject(new Refusal(message.trouble));
      else pending?.resolve(message.result);
    });
    worker.on('error', (error) => {
      cause = error;
    });
    worker.on('exit', () => {
      this.#worker = undefined;
      for (const { reject } of this.#pending.values()) reject(cause ?? shuttingDown());
    });
    return worker;
  }
}

export function shuttingDown(): Refusal {
  return refusal('SHUTTING_DOWN', 'The service is shutting down.', 'Try again in a moment: the run is kept.');
}
