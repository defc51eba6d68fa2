import type { CatalogEntry } from './catalog.ts';

/** Where pipelines run: on this process's threads, or on Temporal's workers. Never two runs of one at a time. */
export interface Launcher {
  /** Is told the folder's pipelines at the start and whenever they were read again, and keeps their schedules. */
  follow(entries: readonly CatalogEntry[]): Promise<void>;
  /** The run that is under way, by the pipeline's name. */
  running(names: readonly string[]): Promise<Map<string, string>>;
  /**
   * Resolves to the run's id once the ledger has the run, or to undefined if the pipeline is running already.
   * With `apply`, it delivers that held run's changes.
   */
  start(entry: CatalogEntry, apply: string | undefined): Promise<string | undefined>;
  /** Starts nothing more, and asks this process's runs to stop cleanly. Resolves once they have. */
  stop(): Promise<void>;
}
