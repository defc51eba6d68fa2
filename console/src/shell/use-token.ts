import { useCallback, useEffect, useState } from 'react';
import { onMove, replacePlace } from './place.ts';
import { recall, remember } from './storage.ts';

export interface TokenKeeper {
  token: string | undefined;
  /** Keeps the token for this tab or, if `lasting`, for this browser. Undefined forgets it. */
  keep(token: string | undefined, lasting?: boolean): void;
}

export function useToken(): TokenKeeper {
  const [token, setToken] = useState(
    () => tokenInAddress() ?? recall('sessionStorage', 'token') ?? recall('localStorage', 'token'),
  );
  const keep = useCallback((given: string | undefined, lasting = false) => {
    remember('sessionStorage', 'token', lasting ? undefined : given);
    remember('localStorage', 'token', lasting ? given : undefined);
    setToken(given);
  }, []);

  useEffect(() => {
    const takeFromAddress = (): void => {
      const given = tokenInAddress();
      if (given === undefined) return;
      keep(given);
      replacePlace('#/');
    };
    takeFromAddress();
    return onMove(takeFromAddress);
  }, [keep]);

  return { token, keep };
}

/** `deltamark serve` prints an address that ends in `#token=SECRET`. */
function tokenInAddress(): string | undefined {
  return new URLSearchParams(location.hash.slice(1)).get('token') ?? undefined;
}
