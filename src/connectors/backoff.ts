import { setTimeout as sleep } from 'node:timers/promises';

const FIRST_MS = 200;
const LONGEST_MS = 30_000;

/** The wait after the failure with this number, from 0. It doubles, and is spread so that callers do not return as one. */
export function backoffMs(failure: number): number {
  return Math.min(LONGEST_MS, FIRST_MS * 2 ** failure) * (0.5 + Math.random() / 2);
}

/** Rejects with the signal's own reason, where a timer would wrap it. */
export async function wait(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  try {
    await sleep(milliseconds, undefined, { signal });
  } catch (error) {
    throw signal?.aborted ? signal.reason : error;
  }
}
