// A form says how to write the rows of one delimited layout as JSON. src/output/row-form.ts makes it.

/** The positions of its pieces. Before these stand the escapes of the bytes up to the backslash. */
export const CLOSING: usize = 93;
export const OPS: usize = 94;
export const BEFORE: usize = 97;
export const AFTER: usize = 98;
export const NULL: usize = 99;
export const ID: usize = 100;
/** What stands before each value of a record, and then of a key. */
export const OPENINGS: usize = 101;

let form: usize = 0;
let offsets: usize = 0;
export let delimiter: u8 = 0;
export let columns: usize = 0;
export let keyParts: usize = 0;
export let keyColumns: usize = 0;
/** Room for `splitCells`. */
export let cells: usize = 0;

export function useForm(at: usize): void {
  form = at;
  delimiter = load<u8>(at);
  columns = load<u32>(at, 4);
  keyParts = load<u32>(at, 8);
  keyColumns = at + 12;
  cells = keyColumns + 4 * keyParts;
  offsets = cells + 4 * (columns + 1);
}

export function copy(from: usize, end: usize, to: usize): usize {
  for (let done: usize = 0; from + done < end; done += 16) v128.store(to + done, v128.load(from + done));
  return to + end - from;
}

export function writePiece(piece: usize, to: usize): usize {
  const offset = offsets + 4 * piece;
  return inline.always(copy(form + load<u32>(offset), form + load<u32>(offset, 4), to));
}
