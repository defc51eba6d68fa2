/** SipHash-1-3 with 128 bits of output, by Aumasson and Bernstein. `key` and `out` point at 16 bytes each. */
export function sipHash13(key: usize, start: usize, length: usize, out: usize): void {
  let v0: u64 = load<u64>(key) ^ 0x736f6d6570736575;
  let v1: u64 = load<u64>(key, 8) ^ 0x646f72616e646f6d ^ 0xee;
  let v2: u64 = load<u64>(key) ^ 0x6c7967656e657261;
  let v3: u64 = load<u64>(key, 8) ^ 0x7465646279746573;
  const last = start + (length & ~7);
  const lastWord = (load<u64>(last) & (((<u64>1) << (<u64>(length & 7) * 8)) - 1)) | ((<u64>length) << 56);

  for (let at = start; at <= last; at += 8) {
    const word = select<u64>(load<u64>(at), lastWord, at < last);
    v3 ^= word;
    v0 += v1;
    v2 += v3;
    v1 = rotl<u64>(v1, 13) ^ v0;
    v3 = rotl<u64>(v3, 16) ^ v2;
    v2 += v1;
    v0 = rotl<u64>(v0, 32) + v3;
    v1 = rotl<u64>(v1, 17) ^ v2;
    v3 = rotl<u64>(v3, 21) ^ v0;
    v2 = rotl<u64>(v2, 32);
    v0 ^= word;
  }

  v2 ^= 0xee;
  for (let half: usize = 0; half < 16; half += 8) {
    for (let round = 0; round < 3; round++) {
      v0 += v1;
      v2 += v3;
      v1 = rotl<u64>(v1, 13) ^ v0;
      v3 = rotl<u64>(v3, 16) ^ v2;
      v2 += v1;
      v0 = rotl<u64>(v0, 32) + v3;
      v1 = rotl<u64>(v1, 17) ^ v2;
      v3 = rotl<u64>(v3, 21) ^ v0;
      v2 = rotl<u64>(v2, 32);
    }
    store<u64>(out + half, v0 ^ v1 ^ v2 ^ v3);
    v1 ^= 0xdd;
  }
}
