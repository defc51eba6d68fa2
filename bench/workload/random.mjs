/** A seeded generator: each call gives a whole number below its argument. */
export function createRandom(seed) {
  let state = scramble(seed);
  return (below) => {
    state = (state + 0x9e3779b9) | 0;
    return Math.floor((scramble(state) / 2 ** 32) * below);
  };
}

/** The finalizer of MurmurHash3. */
function scramble(number) {
  let bits = Math.imul(number ^ (number >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}
