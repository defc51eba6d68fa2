import { type Decimal, isWithin, percentOf, spellDecimal, toDecimal } from '../decimal.ts';
import { AmbiguousText, BadArgument, type Spelling } from './spelling.ts';

type Mark = 'point' | 'comma';

/** What a text is worth if its decimal mark is a point, and if it is a comma. */
type Readings = Record<Mark, Decimal | undefined>;

const grouped = (marks: string): string =>
  `[1-9]\\d{0,2}(?<group>[${marks} '’\xa0\u2009\u202f])\\d{3}(?:\\k<group>\\d{3})*`;
const LAKHS = '[1-9]\\d?(?:,\\d\\d)+,\\d{3}';
const POWER = '(?<power>[eE][+-]?\\d+)?';
const PATTERNS: Record<Mark, RegExp> = {
  point: new RegExp(`^(?=\\.?\\d)(?<whole>\\d*|${grouped(',')}|${LAKHS})(?:\\.(?<fraction>\\d*))?${POWER}$`),
  comma: new RegExp(`^(?=,?\\d)(?<whole>\\d*|${grouped('.')})(?:,(?<fraction>\\d*))?${POWER}$`),
};

/** Besides a leading sign, accounts write a negative number as `(5)` or `5-`. */
function splitSign(text: string): [sign: string, magnitude: string] {
  if (/^[-−+]/.test(text)) return [text[0] === '+' ? '' : '-', text.slice(1)];
  if (text.endsWith('-')) return ['-', text.slice(0, -1)];
  return text.startsWith('(') && text.endsWith(')') ? ['-', text.slice(1, -1)] : ['', text];
}

function read(text: string): Readings {
  const [sign, magnitude] = splitSign(text.trim());
  const readWith = (mark: Mark): Decimal | undefined => {
    const parts = PATTERNS[mark].exec(magnitude)?.groups;
    return parts && toDecimal(`${sign}${parts.whole!.replace(/\D/g, '')}.${parts.fraction ?? ''}${parts.power ?? ''}`);
  };
  const point = readWith('point');
  return { point, comma: /[.,]/.test(magnitude) ? readWith('comma') : point };
}

function same(a: Decimal, b: Decimal): boolean {
  return a.digits === b.digits && a.exponent === b.exponent && a.negative === b.negative;
}

/** Undefined if the text is no number, or reads as two (`1.234`) and `mark` does not say which. */
function settle({ point, comma }: Readings, mark: Mark | undefined): Decimal | undefined {
  if (!point || !comma || same(point, comma)) return point ?? comma;
  return mark && (mark === 'point' ? point : comma);
}

/** The mark that a text shows to be its decimal mark, as `4.5` does. */
function markShownBy({ point, comma }: Readings): Mark | undefined {
  if (point && !comma) return 'point';
  return comma && !point ? 'comma' : undefined;
}

interface Tolerance {
  amount: Decimal;
  relative: boolean;
  mark: Mark | undefined;
}

const MARKS = new Map<string, Mark>([
  ['point', 'point'],
  ['.', 'point'],
  ['comma', 'comma'],
  [',', 'comma'],
]);

function readTolerance(text: string): Tolerance | undefined {
  const relative = text.endsWith('%');
  const readings = read(relative ? text.slice(0, -1) : text);
  const amount = settle(readings, undefined);
  return amount && !amount.negative ? { amount, relative, mark: markShownBy(readings) } : undefined;
}

/** The rule `number[:point|comma][:TOLERANCE[%]]`. */
export class NumberSpelling implements Spelling {
  readonly identity: string;
  readonly unfitForKeys: string | undefined;
  readonly #mark: Mark | undefined;
  readonly #tolerance: Tolerance | undefined;

  constructor(argument?: string) {
    for (const word of argument?.split(':') ?? []) {
      const tolerance = readTolerance(word);
      if (MARKS.has(word) && !this.#mark) this.#mark = MARKS.get(word);
      else if (tolerance && !this.#tolerance) this.#tolerance = tolerance;
      else {
        throw new BadArgument(
          'It takes the decimal mark, a tolerance, or both: number:comma, number:0.01, number:point:0.5%.',
        );
      }
    }
    this.identity = this.#mark ? `number:${this.#mark}` : 'number';
    this.unfitForKeys = this.#tolerance && 'keys that are merely close cannot name one record';
  }

  equal(a: string, b: string): boolean {
    const [first, second] = [read(a), read(b)];
    const tolerance = this.#tolerance;
    const mark = this.#mark ?? markShownBy(first) ?? markShownBy(second) ?? tolerance?.mark;
    const [x, y] = [settle(first, mark), settle(second, mark)];
    if (!x || !y) return false;
    if (same(x, y)) return true;
    if (!tolerance) return false;
    return isWithin(x, y, tolerance.relative ? percentOf(x, tolerance.amount) : tolerance.amount);
  }

  canonical(text: string): string {
    const readings = read(text);
    const value = settle(readings, this.#mark);
    if (value) return spellDecimal(value);
    if (!readings.point) return text;
    throw new AmbiguousText(
      'has a mark that may stand for decimals or for thousands',
      'Name the decimal mark in the rule: number:point or number:comma.',
    );
  }
}
