import { z } from '@hono/zod-openapi';
import { defineRoute } from '../route.ts';

export const sessionRoutes = [
  defineRoute({
    id: 'showSession',
    method: 'get',
    path: '/v1/session',
    summary: 'Show what the token allows',
    access: 'read',
    lane: 'read',
    reply: z.object({
      name: z.string(),
      access: z.enum(['read', 'write']),
      administrator: z.boolean(),
      environment: z.string(),
      environments: z.array(z.string()).describe('Those that the token may work in.'),
    }),
    async handle({ engine, caller: { name, access, environment } }) {
      const administrator = environment === null;
      const others = administrator ? await engine.listEnvironments() : [];
      const environments = [...new Set([engine.environment, ...others])].sort();
      return { name, access, administrator, environment: engine.environment, environments };
    },
  }),
];
