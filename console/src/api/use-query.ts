import { useCallback, useEffect } from 'react';
import type { Query } from './client.ts';
import { useConnection } from './connection.ts';
import { type Load, useLoad } from './use-load.ts';

const USUAL_PAUSE_MS = 10_000;
const BUSY_PAUSE_MS = 1000;

/** Reads a route and keeps the answer fresh: after every write, and now and then while the page is in view. */
export function useQuery<T>(path: string, query: Query = {}, isBusy?: (data: T) => boolean): Load<T> {
  const { api } = useConnection();
  const asked = JSON.stringify(query);
  const load = useLoad(
    useCallback((signal: AbortSignal) => api.get<T>(path, JSON.parse(asked), signal), [api, path, asked]),
  );
  const { data, problem, reload } = load;
  const pause = data !== undefined && isBusy?.(data) ? BUSY_PAUSE_MS : USUAL_PAUSE_MS;

  useEffect(() => {
    const refresh = (): void => void (document.hidden || reload());
    // The pause starts at each answer, so that a slow service is never asked twice at once.
    const timer = data !== undefined || problem ? setTimeout(refresh, pause) : undefined;
    api.addEventListener('wrote', reload);
    document.addEventListener('visibilitychange', refresh);
    return () => {
      clearTimeout(timer);
      api.removeEventListener('wrote', reload);
      document.removeEventListener('visibilitychange', refresh);
    };
  }, [api, data, problem, pause, reload]);

  return load;
}
