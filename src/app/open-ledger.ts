import type { Engine } from '../changes/engine.ts';
import { LedgerEngine } from '../changes/ledger-engine.ts';
import type { Ledger } from '../changes/public.ts';
import { DeltamarkError } from '../core/errors.ts';
import { quote } from '../core/text.ts';
import { Context } from '../ledger/context.ts';
import { type Host, systemHost } from '../ledger/host.ts';
import { readSecret } from '../ledger/schema.ts';
import type { Store } from '../ledger/store.ts';

export const DEFAULT_STORE = '.deltamark/ledger.db';
export const DEFAULT_ENVIRONMENT = 'default';

export interface LedgerOptions {
  /** A SQLite file, `:memory:` or a `postgres://` URL. The default is `DELTAMARK_STORE`, else `.deltamark/ledger.db`. */
  store?: string | undefined;
  /** The default is `DELTAMARK_ENV`, else `default`. */
  environment?: string | undefined;
}

export interface EngineOptions extends LedgerOptions {
  /** With false, a ledger that does not exist is `NOT_FOUND`. */
  create?: boolean | undefined;
}

export async function openStore(location: string, create = true): Promise<Store> {
  if (/^postgres(ql)?:\/\//i.test(location))
    return (await import('../ledger/stores/postgres.ts')).openPostgresStore(location, create);
  const scheme = /^([a-z][a-z0-9+.-]+):\/\//i.exec(location)?.[1];
  if (scheme === undefined && location !== '')
    return (await import('../ledger/stores/sqlite.ts')).openSqliteStore(location, create);
  throw new DeltamarkError(
    'USAGE',
    scheme ? `A ledger cannot be kept at a ${quote(scheme)} URL.` : 'The store has no name.',
    {
      hint: 'Give the path of a SQLite file, or a postgres:// URL.',
    },
  );
}

/** An engine on a store that is open already. Closing the engine closes the store. */
export async function engineOn(store: Store, environment: string, host: Host = systemHost): Promise<Engine> {
  try {
    return new LedgerEngine(new Context(store, host, await store.read(readSecret)), environment);
  } catch (error) {
    await store.close();
    throw error;
  }
}

export async function openEngine({ store, environment, create = true }: EngineOptions = {}): Promise<Engine> {
  const opened = await openStore(store ?? (process.env.DELTAMARK_STORE || DEFAULT_STORE), create);
  return engineOn(opened, environment ?? (process.env.DELTAMARK_ENV || DEFAULT_ENVIRONMENT));
}

/** Opens a ledger, and makes it if there is none. Close it when you are done. */
export function openLedger({ store, environment }: LedgerOptions = {}): Promise<Ledger> {
  return openEngine({ store, environment });
}
