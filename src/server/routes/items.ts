import { z } from '@hono/zod-openapi';
import { defineRoute, withRun } from '../route.ts';
import { anyValue, collectionName } from '../schemas.ts';

const itemKey = anyValue.describe('Any JSON value but null.');
const items = z.array(z.object({ key: itemKey, value: anyValue }));
const keyedItems = z.strictObject({ collection: collectionName, items: z.array(z.object({ key: itemKey })) });

export const itemRoutes = [
  defineRoute({
    id: 'filterChanges',
    method: 'post',
    path: '/v1/runs/{run}/filter-changes',
    summary: 'Pass on the items that are new or changed',
    description: 'Stages them and returns them in input order. They are returned again until they are committed.',
    access: 'write',
    lane: 'write',
    body: z.strictObject({
      collection: collectionName,
      items,
      ignorePropertyOrder: z.boolean().optional(),
      settleDoubts: z.boolean().optional().describe('Also return a key whose last release was never committed.'),
      dryRun: z.boolean().optional(),
    }),
    reply: z.object({ changedItems: items }),
    handle: ({ engine, run, body: { collection, items, ...options } }) =>
      withRun(engine, run, async (open) => ({ changedItems: await open.filterChanges(collection, items, options) })),
  }),
  defineRoute({
    id: 'commitChanges',
    method: 'post',
    path: '/v1/runs/{run}/commit-changes',
    summary: 'Commit items that were delivered',
    description: 'All or none: a key that this run never staged is an error. Committing twice is harmless.',
    access: 'write',
    lane: 'write',
    body: keyedItems,
    handle: ({ engine, run, body }) => withRun(engine, run, (open) => open.commitChanges(body.collection, body.items)),
  }),
  defineRoute({
    id: 'clearChanges',
    method: 'post',
    path: '/v1/clear-changes',
    summary: 'Forget keys, so that their next values count as new',
    access: 'write',
    lane: 'write',
    body: keyedItems,
    handle: ({ engine, body }) => engine.clearChanges(body.collection, body.items),
  }),
];
