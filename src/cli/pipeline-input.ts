import { messageOf } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import type { Value } from '../core/value.ts';
import { usageError } from './failure.ts';

export function parseInput(text: string): Value {
  try {
    return parseJson(text);
  } catch (error) {
    throw usageError(`--input is not JSON: ${messageOf(error)}`, `Give a value such as '{"region":"north"}'.`);
  }
}
