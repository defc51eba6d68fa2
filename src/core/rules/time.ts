import { type DateOrder, type Moment, readMoment, readOffset } from './read-moment.ts';
import { AmbiguousText, BadArgument, type Spelling } from './spelling.ts';

const DAY = 86_400;
const DATE_USAGE = 'It takes the order of a date (date:dmy, date:mdy, date:ymd), and date:day to leave out the time.';
const INSTANT_USAGE =
  'It takes the order of a date (instant:dmy) and the zone of times that name none (instant:UTC, instant:+01:00, instant:Europe/Paris).';

/** Gives the offset of a time that was written without one. Both are in seconds. */
type Zone = (wallClock: number) => number | undefined;

/** `dmy`, or a pattern that shows the order, such as `DD/MM/YYYY` or `%m/%d/%Y`. */
function readOrder(word: string): DateOrder | undefined {
  const letters = word
    .toLowerCase()
    .replace(/[%/.-]/g, '')
    .replace(/(.)\1+/g, '$1');
  return letters === 'dmy' || letters === 'mdy' || letters === 'ymd' ? letters : undefined;
}

function readZone(name: string): Zone | undefined {
  const fixed = readOffset(name);
  if (fixed !== undefined) return () => fixed;
  let format: Intl.DateTimeFormat;
  try {
    format = new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
  } catch {
    return undefined;
  }
  const offsetAt = (instant: number): number | undefined =>
    readOffset(
      format
        .format(instant * 1000)
        .split(' ')
        .at(-1)!,
    );
  return (wallClock) => {
    const near = new Set([offsetAt(wallClock - DAY), offsetAt(wallClock + DAY)]);
    const fitting = [...near].filter((offset) => offset !== undefined && offsetAt(wallClock - offset) === offset);
    // When clocks change, a time happens twice or never.
    return fitting.length === 1 ? fitting[0] : undefined;
  };
}

/** Seconds since 1970 on the clock that the moment was written by. A year of two digits takes `other`'s century. */
function wallClockOf(moment: Moment, other: Moment = moment): number {
  const century = other.shortYear ? 2000 : other.year - (other.year % 100);
  const year = moment.shortYear ? century + moment.year : moment.year;
  return new Date(0).setUTCFullYear(year, moment.month - 1, moment.day) / 1000 + moment.seconds;
}

function isoText(seconds: number, fraction: string): string {
  return new Date(seconds * 1000).toISOString().slice(0, -'.000Z'.length) + (fraction && `.${fraction}`);
}

/**
 * The rules `date[:ORDER][:day]`, which compares the calendar and the clock as written, and
 * `instant[:ORDER][:ZONE]`, which compares points in time.
 */
export class TimeSpelling implements Spelling {
  readonly identity: string;
  readonly #rule: 'date' | 'instant';
  readonly #order: DateOrder | undefined;
  readonly #dayOnly: boolean = false;
  readonly #zone: Zone | undefined;

  constructor(rule: 'date' | 'instant', argument?: string) {
    this.#rule = rule;
    let extra: string | undefined;
    // The colon of `+01:00` separates no arguments.
    for (const word of argument?.split(/:(?!\d)/) ?? []) {
      if (readOrder(word) && !this.#order) {
        this.#order = readOrder(word);
        continue;
      }
      this.#dayOnly = rule === 'date' && word === 'day';
      this.#zone = rule === 'instant' ? readZone(word) : undefined;
      if (extra || !(this.#dayOnly || this.#zone)) throw new BadArgument(rule === 'date' ? DATE_USAGE : INSTANT_USAGE);
      extra = word;
    }
    this.identity = [rule, this.#order, extra].filter(Boolean).join(':');
  }

  /** Dates that can be read in two ways are equal only if they are in both. */
  equal(a: string, b: string): boolean {
    const first = readMoment(a, this.#order);
    if (first.length === 0) return false;
    const second = readMoment(b, this.#order);
    return second.length > 0 && this.#same(first[0]!, second[0]!) && this.#same(first.at(-1)!, second.at(-1)!);
  }

  #same(a: Moment, b: Moment): boolean {
    const [x, y] = [wallClockOf(a, b), wallClockOf(b, a)];
    if (this.#dayOnly) return x - a.seconds === y - b.seconds;
    if (a.fraction !== b.fraction) return false;
    if (a.offset === b.offset) return x === y;
    const [east, otherEast] = [a.offset ?? this.#zone?.(x), b.offset ?? this.#zone?.(y)];
    if (east !== undefined && otherEast !== undefined) return x - east === y - otherEast;
    return this.#rule === 'date' && x === y;
  }

  canonical(text: string): string {
    const [moment, second] = readMoment(text, this.#order);
    if (!moment) return text;
    if (second) {
      const hint = `Name the order in the rule: ${this.#rule}:dmy or ${this.#rule}:mdy.`;
      throw new AmbiguousText('can be read day first or month first', hint);
    }
    if (moment.shortYear) throw new AmbiguousText('names no century', 'Export the years with four digits.');
    const wallClock = wallClockOf(moment);
    const written = isoText(wallClock, moment.fraction);
    if (this.#rule === 'date' && (this.#dayOnly || written.endsWith('T00:00:00'))) return written.slice(0, 10);
    const offset = moment.offset ?? this.#zone?.(wallClock);
    return offset === undefined ? written : `${isoText(wallClock - offset, moment.fraction)}Z`;
  }
}
