import { createContext, use } from 'react';
import type { Api } from './client.ts';
import type { Session } from './types.ts';

export interface Connection {
  api: Api;
  session: Session;
}

export const ConnectionContext = createContext<Connection | undefined>(undefined);

export function useConnection(): Connection {
  return use(ConnectionContext)!;
}
