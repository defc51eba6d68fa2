import { Comparer } from '../../src/core/compare.ts';
import { parseJson } from '../../src/core/json.ts';

export const table = (fields) => ({ fields, model: 'table' });
export const xml = (fields) => ({ fields, model: 'xml' });
/** Takes JSON text where a number's spelling matters. */
export const json = (fields) => ({ fields: typeof fields === 'string' ? parseJson(fields) : fields, model: 'json' });

export function changed(before, after, rules = {}, key = []) {
  return new Comparer(rules, key).changed(before, after);
}

export function thrownBy(body) {
  try {
    body();
  } catch (error) {
    return error;
  }
  throw new Error('Nothing was thrown.');
}
