import { z } from '@hono/zod-openapi';
import { defineRoute } from '../route.ts';
import { anyValue, collectionName, key, next, op, paging } from '../schemas.ts';
import { parseRequestJson } from '../validation.ts';

const version = z.object({
  run: z.string(),
  at: z.iso.datetime(),
  op,
  id: z.string(),
  outcome: z.enum(['committed', 'failed', 'in-doubt', 'staged']),
  reason: z.string().optional(),
  value: anyValue,
  fields: z.array(z.object({ field: z.string(), before: anyValue.optional(), after: anyValue.optional() })),
});

const failure = z.object({
  collection: z.string(),
  key,
  reason: z.string(),
  attempts: z.int(),
  state: z.enum(['retrying', 'parked', 'in-doubt']),
  run: z.string(),
  at: z.iso.datetime(),
});

export const keyRoutes = [
  defineRoute({
    id: 'explainKey',
    method: 'get',
    path: '/v1/explain',
    summary: "Show one key's versions, and why it is pending",
    access: 'read',
    lane: 'read',
    query: z.strictObject({
      collection: collectionName,
      key: z.string().describe('The key as JSON, such as `17`, `"A-17"` or `{"sku":"P9","size":"M"}`.'),
    }),
    reply: z.object({
      collection: z.string(),
      key,
      committed: anyValue.optional().describe('Absent unless the key is in the baseline.'),
      pending: z.array(z.string()).describe('Why the next run will release this key.'),
      versions: z.array(version).describe('Oldest first.'),
      destinationId: z.string().optional(),
    }),
    handle: ({ engine, query }) => engine.explain(query.collection, parseRequestJson(query.key, 'The parameter "key"')),
  }),
  defineRoute({
    id: 'listFailures',
    method: 'get',
    path: '/v1/failures',
    summary: 'List the keys whose last delivery failed',
    access: 'read',
    lane: 'read',
    query: z.strictObject({ collection: collectionName.optional(), ...paging(100, 1000) }),
    reply: z.object({ failures: z.array(failure), next }),
    handle: ({ engine, query }) => engine.listFailures(query),
  }),
  defineRoute({
    id: 'resend',
    method: 'post',
    path: '/v1/resend',
    summary: 'Have the next run release keys although they are unchanged',
    access: 'write',
    lane: 'write',
    body: z
      .strictObject({
        collection: collectionName,
        keys: z.array(key).optional(),
        all: z.literal(true).optional().describe('Instead of `keys`: the whole collection.'),
      })
      .refine(({ keys, all }) => (keys === undefined) !== (all === undefined), 'must have either "keys" or "all"'),
    reply: z.object({ marked: z.int() }),
    handle: async ({ engine, body }) => ({ marked: await engine.resend(body.collection, body.keys) }),
  }),
];
