import type { FixedField } from '../table/options.ts';

/** Whether lines are of one length, and fall into fields at positions where all of them have a space. */
export function looksFixed(lines: readonly string[]): boolean {
  const lengths = lines.map((line) => [...line].length).sort((a, b) => a - b);
  const median = lengths[lengths.length >> 1];
  const even = lengths.filter((length) => length === median).length >= 0.9 * lines.length;
  return lines.length >= 2 && even && lines.some((line) => line.includes('  ')) && spansOf(lines).length > 1;
}

/** A first guess: fields end where every line has a space, so fields that touch come out as one. */
export function guessFields(lines: readonly string[]): { fields: FixedField[]; header: boolean } {
  const spans = spansOf(lines);
  const [first = '', ...rest] = lines;
  const names = spans.map(({ start, length }) =>
    [...first]
      .slice(start - 1, start - 1 + length)
      .join('')
      .trim(),
  );
  const header =
    rest.length > 0 &&
    rest.every((line) => /\d/.test(line)) &&
    names.every((name) => /^\p{L}/u.test(name)) &&
    new Set(names).size === names.length &&
    !/\d/.test(first);
  return { fields: spans.map((span, at) => ({ name: header ? names[at]! : `field${at + 1}`, ...span })), header };
}

/**
 * Spaces between two fields go to the later one if its values stand to the right, as numbers do, and else to the
 * earlier one, so that longer values than the sample's still fit.
 */
function spansOf(lines: readonly string[]): { start: number; length: number }[] {
  const filled: number[] = [];
  for (const line of lines) {
    for (const [at, character] of [...line].entries()) filled[at] = (filled[at] ?? 0) + Number(character !== ' ');
  }
  const starts: number[] = [];
  let previousEnd = 0;
  for (let at = 0; at < filled.length; at++) {
    if (filled[at] === 0) continue;
    const first = at;
    while (filled[at + 1]) at++;
    const toTheRight = filled[first]! < filled[at]!;
    starts.push(starts.length === 0 ? 0 : toTheRight ? previousEnd + 1 : first);
    previousEnd = at + 1;
  }
  return starts.map((start, at) => ({ start: start + 1, length: (starts[at + 1] ?? filled.length) - start }));
}
