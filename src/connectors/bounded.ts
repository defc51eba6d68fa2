/** Work was given up on. It may still be running, so its connection must not be used again. */
export class Interruption extends Error {}

/** Rejects with an `Interruption` once `work` has taken too long, or `signal` fires. */
export function bounded<T>(work: () => Promise<T>, timeoutMs: number | undefined, signal?: AbortSignal): Promise<T> {
  if (timeoutMs === undefined && signal === undefined) return work();
  let timer: NodeJS.Timeout | undefined;
  let abort = (): void => {};
  return new Promise<T>((resolve, reject) => {
    abort = () => reject(new Interruption('the read was stopped'));
    if (signal?.aborted) return abort();
    signal?.addEventListener('abort', abort);
    if (timeoutMs !== undefined) {
      timer = setTimeout(() => reject(new Interruption(`no answer came within ${timeoutMs / 1000} s`)), timeoutMs);
    }
    work().then(resolve, reject);
  }).finally(() => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  });
}
