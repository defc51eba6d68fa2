import { DeltamarkError } from '../../core/errors.ts';
import { formatCount, quote } from '../../core/text.ts';
import { badLine } from '../table/rows.ts';
import type { LineType } from './line-types.ts';

type Tally = Record<'details' | 'records' | 'lines', number>;

/** What a header or trailer says. */
interface Claim {
  line: number;
  text: string;
}

/**
 * Checks that a file is whole. A trailer's count covers the lines since the last trailer of its type, and a header's
 * those up to the next header of its type, so that a file may hold several batches.
 */
export class Counts {
  readonly tally: Tally = { details: 0, records: 0, lines: 0 };
  readonly #input: string;
  readonly #lastTrailer: LineType | undefined;
  readonly #since = new Map<LineType, Tally>();
  readonly #openHeaders = new Map<LineType, Claim>();
  #lastType: LineType | undefined;

  constructor(input: string, types: readonly LineType[]) {
    this.#input = input;
    this.#lastTrailer = types.findLast(({ role }) => role === 'trailer');
  }

  /** `count` is what the line's count field holds, if its type has one. */
  add(type: LineType, line: number, count?: string): void {
    this.#lastType = type;
    if (count !== undefined && type.role === 'header') {
      const earlier = this.#openHeaders.get(type);
      if (earlier) this.#settle(type, earlier);
      this.#openHeaders.set(type, { line, text: count });
    }
    this.tally.lines++;
    if (type.role === 'detail') this.tally.details++;
    if (count !== undefined && type.role === 'trailer') this.#settle(type, { line, text: count });
  }

  end(): void {
    if (this.#lastTrailer && this.#lastType !== this.#lastTrailer) {
      throw new DeltamarkError(
        'BAD_INPUT',
        `${this.#input} does not end with a trailer of type ${quote(this.#lastTrailer.code)}, so it looks cut off.`,
        {
          hint: 'Fetch the file again. If such files have no trailer, take that type out of the profile.',
          details: { input: this.#input },
        },
      );
    }
    for (const [type, claim] of this.#openHeaders) this.#settle(type, claim);
  }

  #settle(type: LineType, { line, text }: Claim): void {
    const { field, of = 'details' } = type.count!;
    if (!/^\+?\d+$/.test(text.trim())) {
      const reason = `the count ${quote(field)} is ${quote(text)}, which is no whole number`;
      throw badLine(this.#input, line, reason, 'Check where the profile says that field stands.');
    }
    const found = this.tally[of] - (this.#since.get(type)?.[of] ?? 0);
    if (Number(text) !== found) {
      throw badLine(
        this.#input,
        line,
        `the ${type.role} gives the number of ${of} as ${formatCount(Number(text))}, but it is ${formatCount(found)}`,
        'Fetch the file again. If the field counts something else, set "of" in its count to details, records or lines.',
      );
    }
    this.#since.set(type, { ...this.tally });
  }
}
