// Lays out versions as src/ledger/versions.ts describes. Writes up to 15 bytes past the last.
import { checksum } from './checksum';

const HEADER_BYTES: usize = 20;

/** Packs an add of each record, one after another. `kind` is a version's third word. */
export function packAdds(bytes: usize, spans: usize, count: usize, out: usize, index: u32, kind: u32): usize {
  for (let i: usize = 0; i < count; i++) {
    const from = bytes + <usize>load<u32>(spans + i * 8);
    const length = bytes + <usize>load<u32>(spans + i * 8, 4) - from;
    store<u32>(out, index++, 4);
    store<u32>(out, kind, 8);
    store<u64>(out, <u64>length, 12);
    out += HEADER_BYTES;
    for (let done: usize = 0; done < length; done += 16) v128.store(out + done, v128.load(from + done));
    store<u32>(out - HEADER_BYTES, checksum(out - HEADER_BYTES + 4, out + length));
    out += length;
  }
  return out;
}
