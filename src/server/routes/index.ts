import type { RouteGroups } from '../route.ts';
import { collectionRoutes } from './collections.ts';
import { compareRoutes } from './compare.ts';
import { extractRoutes } from './extracts.ts';
import { itemRoutes } from './items.ts';
import { keyRoutes } from './keys.ts';
import { runRoutes } from './runs.ts';
import { sessionRoutes } from './session.ts';

/** The routes that need nothing but the ledger, and so can run on any thread. */
export const LEDGER_ROUTES: RouteGroups = {
  Runs: runRoutes,
  Items: itemRoutes,
  Extracts: extractRoutes,
  Collections: collectionRoutes,
  Keys: keyRoutes,
  Files: compareRoutes,
  Service: sessionRoutes,
};
