// A day is `{ number, ids, edits, changes }`: the customers in the file's order, how often each id has been edited,
// and how many records differ from the day before.
import { createRandom } from './random.mjs';

const UPDATED = 0.01;
/** So many are added, and so many deleted. */
const REPLACED = 0.005;

export function firstDay(records) {
  const ids = Uint32Array.from({ length: records }, (_, index) => index + 1);
  return { number: 1, ids, edits: new Uint8Array(records + 1), changes: records };
}

export function dayAfter(day, updatedShare = UPDATED) {
  const random = createRandom(day.number);
  const ids = shuffle(day.ids.slice(), random);
  const replaced = Math.round(ids.length * REPLACED);
  const updated = Math.min(Math.round(ids.length * updatedShare), ids.length - replaced);
  const edits = new Uint8Array(day.edits.length + replaced);
  edits.set(day.edits);
  for (let index = 0; index < replaced; index++) ids[index] = day.edits.length + index;
  for (const id of ids.subarray(replaced, replaced + updated)) edits[id]++;
  return { number: day.number + 1, ids: shuffle(ids, random), edits, changes: updated + 2 * replaced };
}

function shuffle(ids, random) {
  for (let last = ids.length - 1; last > 0; last--) {
    const other = random(last + 1);
    const id = ids[last];
    ids[last] = ids[other];
    ids[other] = id;
  }
  return ids;
}
