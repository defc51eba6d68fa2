import type { z } from 'zod';

/** Marks a setting, with every string inside it, as one that must not reach logs, errors or the ledger. */
export function secret<T extends z.ZodType>(schema: T): T {
  return schema.meta({ ...schema.meta(), writeOnly: true });
}
