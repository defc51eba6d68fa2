// Checksums of the versions in a block. They find damage; unlike fingerprints they need not withstand an adversary.
import { HEADER_BYTES } from './version';

const MULTIPLIER: u64 = 0x9e3779b97f4a7c15;

export function checksum(at: usize, end: usize): u32 {
  let sum: u64 = <u64>(end - at);
  for (; at + 8 <= end; at += 8) sum = rotl<u64>((sum ^ load<u64>(at)) * MULTIPLIER, 29);
  sum = (sum ^ (load<u64>(at) & (((<u64>1) << (<u64>(end - at) * 8)) - 1))) * MULTIPLIER;
  return <u32>(((sum ^ (sum >> 32)) * MULTIPLIER) >> 32);
}

/** Writes (`seal`) or checks the checksum of each version in [at, end). False if one is wrong or cut off. */
export function checkVersions(at: usize, end: usize, seal: bool): bool {
  while (at + HEADER_BYTES <= end) {
    const size = <u64>HEADER_BYTES + <u64>load<u32>(at, 12) + <u64>load<u32>(at, 16);
    if (size > <u64>(end - at)) return false;
    const sum = checksum(at + 4, at + <usize>size);
    if (seal) store<u32>(at, sum);
    else if (load<u32>(at) !== sum) return false;
    at += <usize>size;
  }
  return at === end;
}
