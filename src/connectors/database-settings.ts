import { z } from 'zod';

export const CONNECT_TIMEOUT_MS = 15_000;

export interface ServerSettings {
  url: string;
  max_connections: number;
  timeout: number;
}

/** The settings of a database that is reached by URL. The first scheme is the usual one. */
export function serverSettings(schemes: readonly string[], url: string): z.ZodType<ServerSettings, unknown> {
  const pattern = new RegExp(`^(?:${schemes.join('|').replaceAll('+', '\\+')})://`);
  return z.strictObject({
    url: z.string().regex(pattern, `expected a URL that starts with ${schemes[0]}://`).describe(url),
    max_connections: z.int().min(1).max(1000).default(10).describe('How many connections may be open at once.'),
    timeout: z
      .number()
      .positive()
      .max(86_400)
      .default(60)
      .describe('Seconds to wait for a write, or for a look-up of one record. A query for many has no limit.'),
  });
}
