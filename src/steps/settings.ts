import { z } from 'zod';
import { MAX_COLLECTION_NAME } from '../core/limits.ts';
import type { Value } from '../core/value.ts';

// Settings that several steps have.

/** What comes from YAML or an expression is a value already, so there is nothing to check. */
export const anyValue = z.unknown() as z.ZodType<Value>;

export const collectionName = z
  .string()
  .min(1)
  .refine((name) => [...name].length <= MAX_COLLECTION_NAME, `must have at most ${MAX_COLLECTION_NAME} characters`);

export const itemKey = anyValue.refine((key) => key !== null, 'must have a value other than null');

export const oneOrMore = z.union([z.string().min(1), z.array(z.string().min(1)).min(1)]);
