// Makes the versions of adds, deletes and plain updates, as src/ledger/versions.ts describes them. The caller, which is
// src/changes/scan/packer.ts, lays out memory, and leaves 32 spare bytes after every area.
import { sameCell, splitCells } from '../match/cells';
import { checksum } from '../match/checksum';
import { ADD, DELETE, HEADER_BYTES, UPDATE } from '../match/version';
import { copy, QUOTE } from '../write/text';
import { differPlainly } from './plain';

/** What a difference in a column means. Any other kind leaves the record to the caller. */
const IGNORED: u32 = 0;
const PLAIN: u32 = 1;

let layout: u32 = 0;
let delimiter: u8 = 0;
let columns: usize = 0;
let plan: usize = 0;
let cells: usize = 0;

/**
 * For each column, in the order of `changed`, the plan has its position, its kind, and where its name starts and ends as
 * a JSON string and a comma. With no `width`, no update is packed. `cellsAt` has room to split two rows.
 */
export function configure(layoutNumber: u32, separator: u8, width: usize, planAt: usize, cellsAt: usize): void {
  layout = layoutNumber;
  delimiter = separator;
  columns = width;
  plan = planAt;
  cells = cellsAt;
}

function isQuoted(cell: usize): usize {
  return load<u32>(cell) + 1 < load<u32>(cell, 4) && load<u8>(load<u32>(cell)) === QUOTE ? 1 : 0;
}

/** A doubled quote stays doubled, which makes no text more like a number or a date. */
function cellsDifferPlainly(one: usize, other: usize): bool {
  const a = inline.always(isQuoted(one));
  const b = inline.always(isQuoted(other));
  return differPlainly(
    a + load<u32>(one),
    <usize>load<u32>(one, 4) - 1 - a,
    b + load<u32>(other),
    <usize>load<u32>(other, 4) - 1 - b,
  );
}

/** Writes `{"changed":[...]}`, and returns its end. Returns 0 unless the rows differ, and all differences are plain. */
function writeNote(before: usize, beforeEnd: usize, after: usize, afterEnd: usize, note: usize): usize {
  const newCells = cells + 4 * (columns + 1);
  if (!splitCells(before, beforeEnd, delimiter, columns, cells)) return 0;
  if (!splitCells(after, afterEnd, delimiter, columns, newCells)) return 0;
  store<u32>(note, 0x6863227b); // {"ch
  store<u32>(note, 0x65676e61, 4); // ange
  store<u32>(note, 0x5b3a2264, 8); // d":[
  let to = note + 12;
  for (let step = plan; step < plan + 16 * columns; step += 16) {
    const cell: usize = 4 * <usize>load<u32>(step);
    const kind = load<u32>(step, 4);
    if (kind === IGNORED || inline.always(sameCell(cells + cell, newCells + cell))) continue;
    if (kind !== PLAIN || !cellsDifferPlainly(cells + cell, newCells + cell)) return 0;
    to = copy(plan + load<u32>(step, 8), plan + load<u32>(step, 12), to);
  }
  if (to === note + 12) return 0;
  store<u16>(to - 1, 0x7d5d); // ]}
  return to + 1;
}

/** `stored` is the version that the baseline has, or 0. `after` is 0 for a delete. Returns the new version's end, or 0. */
function packVersion(stored: usize, after: usize, afterEnd: usize, version: usize, index: u32): usize {
  const op = stored === 0 ? ADD : after === 0 ? DELETE : UPDATE;
  const rest = inline.always(copy(after, afterEnd, version + HEADER_BYTES));
  let end = rest;
  if (op !== ADD) {
    const before = stored + HEADER_BYTES;
    const beforeEnd = before + load<u32>(stored, 12);
    const beforeLayout = load<u32>(stored, 8) >> 3;
    if (op === UPDATE && (columns === 0 || beforeLayout !== layout)) return 0;
    store<u32>(rest, beforeLayout);
    store<u32>(rest, beforeEnd - before, 4);
    end = copy(before, beforeEnd, rest + 8);
    if (op === UPDATE) end = writeNote(before, beforeEnd, after, afterEnd, end);
    if (end === 0) return 0;
  }
  store<u32>(version, index, 4);
  store<u32>(version, op === DELETE ? op : (layout << 3) | op, 8);
  store<u32>(version, afterEnd - after, 12);
  store<u32>(version, end - rest, 16);
  store<u32>(version, checksum(version + 4, end));
  return end;
}

/**
 * Packs a version for each record, one after another from `out` on, and writes where each ends. One that is left to the
 * caller takes no room, and so it is with all from `limit` on. Without `spans`, all are deletes.
 */
export function pack(
  text: usize,
  spans: usize,
  stored: usize,
  count: usize,
  out: usize,
  limit: usize,
  ends: usize,
  index: u32,
): void {
  for (let n: usize = 0, to = out; n < count; n++) {
    const after: usize = spans === 0 ? 0 : text + load<u32>(spans + 8 * n);
    const afterEnd: usize = spans === 0 ? 0 : text + load<u32>(spans + 8 * n, 4);
    if (to < limit) to = max(to, packVersion(load<u32>(stored + 4 * n), after, afterEnd, to, index + <u32>n));
    store<u32>(ends + 4 * n, to - out);
  }
}
