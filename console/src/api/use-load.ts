import { useCallback, useEffect, useState } from 'react';
import { problemOf } from './client.ts';
import type { Problem } from './types.ts';

export type Loader<T> = (signal: AbortSignal) => Promise<T>;

export interface Load<T> {
  /** Stays while a reload is under way, and after one failed. */
  data?: T;
  problem?: Problem;
  /** Whether this loader has yet to answer. */
  pending: boolean;
  /** What an earlier loader gave, for a view that would otherwise flicker. */
  previous?: T;
  reload(): void;
}

/** Calls `loader`, again whenever it is another function, and drops answers that came too late. */
export function useLoad<T>(loader: Loader<T> | undefined): Load<T> {
  const [last, setLast] = useState<{ from?: Loader<T>; data?: T; problem?: Problem }>({});
  const [turn, setTurn] = useState(0);
  const reload = useCallback(() => setTurn((count) => count + 1), []);

  // biome-ignore lint/correctness/useExhaustiveDependencies: `turn` is there to run the effect again.
  useEffect(() => {
    const stop = new AbortController();
    loader?.(stop.signal).then(
      (data) => stop.signal.aborted || setLast({ from: loader, data }),
      (error) =>
        stop.signal.aborted ||
        setLast(({ from, data }) => ({
          from: loader,
          data: from === loader ? data : undefined,
          problem: problemOf(error),
        })),
    );
    return () => stop.abort();
  }, [loader, turn]);

  if (last.from !== loader) return { pending: loader !== undefined, previous: last.data, reload };
  return { data: last.data, problem: last.problem, pending: false, reload };
}
