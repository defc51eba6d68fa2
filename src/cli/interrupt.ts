import { DeltamarkError } from '../core/errors.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/**
 * Runs `body` with a signal that Ctrl-C, SIGTERM and SIGHUP abort, with an `INTERRUPTED` error as the reason.
 * A second Ctrl-C ends the process at once, which a ledger survives like any crash.
 */
export async function interruptibly<T>(body: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const stopListening = (): void => {
    for (const name of SIGNALS) process.off(name, interrupt);
  };
  const interrupt = (name: string): void => {
    stopListening();
    controller.abort(
      new DeltamarkError('INTERRUPTED', `Interrupted by ${name === 'SIGINT' ? 'Ctrl-C' : name}.`, {
        hint: 'Run it again: whatever was not committed is offered again.',
        retryable: true,
      }),
    );
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  try {
    return await body(controller.signal);
  } catch (error) {
    // What fails after an interrupt, such as a child that got the same Ctrl-C, is only its echo.
    throw controller.signal.aborted ? controller.signal.reason : error;
  } finally {
    stopListening();
  }
}
