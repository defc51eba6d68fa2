/** In which order a date of numbers alone gives day, month and year. */
export type DateOrder = 'dmy' | 'mdy' | 'ymd';

/** A date and a time of day, as written. */
export interface Moment {
  /** Below 100 if `shortYear`. */
  year: number;
  shortYear: boolean;
  month: number;
  day: number;
  /** Whole seconds since midnight. */
  seconds: number;
  /** The digits after the seconds' point, without trailing zeros. */
  fraction: string;
  /** Seconds east of UTC, if the text says. */
  offset: number | undefined;
}

type Clock = Pick<Moment, 'seconds' | 'fraction' | 'offset'>;
type Written = [year: string, month: string, day: string];

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const LONGEST = 80;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +/i;
const YEAR_FIRST = /^(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)/;
const COMPACT = /^(\d{4})(\d\d)(\d\d)(?=\d{6}|\D|$)/;
const NUMBERS = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)/;
const DAY_THEN_NAME = /^(\d\d?)(?:st|nd|rd|th|\.)?[ /-]?([a-z]{3,9})\.?,?[ /-]?(\d{4}|\d\d)(?!\d)/i;
const NAME_THEN_DAY = /^([a-z]{3,9})\.?[ /-]+(\d\d?)(?:st|nd|rd|th)?(?:, ?|[ /-])(\d{4}|\d\d)(?!\d)/i;
const CLOCK =
  /^(?:T|,?\s+)?(?:(\d\d?):(\d\d)(?::(\d\d))?|(\d\d)(\d\d)(\d\d))(?:(?<=:\d\d:\d\d|\d{6})[.,](\d+))?\s?([ap]m)?\s?(.*)$/i;
const OFFSET = /^(?:UTC|GMT)?([+-])(\d\d)(?::?([0-5]\d))?$/i;

/** Seconds east of UTC for `Z`, `UTC`, `+01:00` and the like. */
export function readOffset(text: string): number | undefined {
  if (/^(?:Z|UTC|GMT)$/i.test(text)) return 0;
  const [, sign, hours, minutes = 0] = OFFSET.exec(text) ?? [];
  if (hours === undefined || Number(hours) > 23) return undefined;
  return (sign === '-' ? -60 : 60) * (Number(hours) * 60 + Number(minutes));
}

/** Every way to read a text as a date: none, one, or two (day first, then month first) where `order` does not say. */
export function readMoment(text: string, order: DateOrder | undefined): Moment[] {
  if (text.length > LONGEST) return [];
  const date = readDate(text.trim().replace(WEEKDAY, ''), order);
  const clock = date && readClock(date.rest);
  if (!date || !clock) return [];
  const moments: Moment[] = [];
  for (const [year, month, day] of date.readings) {
    const moment = {
      year: Number(year),
      shortYear: year.length === 2,
      month: Number(month),
      day: Number(day),
      ...clock,
    };
    if (exists(moment)) moments.push(moment);
  }
  return date.ranked || moments[0]?.day === moments[0]?.month ? moments.slice(0, 1) : moments;
}

/** With `ranked`, the first reading that is a real date wins. */
function readDate(
  text: string,
  order: DateOrder | undefined,
): { readings: Written[]; ranked?: boolean; rest: string } | undefined {
  const rest = (match: RegExpExecArray): string => text.slice(match[0].length);
  let match = YEAR_FIRST.exec(text);
  if (match) return { readings: [[match[1]!, match[3]!, match[4]!]], rest: rest(match) };
  match = COMPACT.exec(text);
  if (match) return { readings: [[match[1]!, match[2]!, match[3]!]], rest: rest(match) };
  match = DAY_THEN_NAME.exec(text);
  if (match) return { readings: [[match[3]!, monthNumber(match[2]!), match[1]!]], rest: rest(match) };
  match = NAME_THEN_DAY.exec(text);
  if (match) return { readings: [[match[3]!, monthNumber(match[1]!), match[2]!]], rest: rest(match) };
  match = NUMBERS.exec(text);
  if (!match) return undefined;
  const [first, second, last] = [match[1]!, match[3]!, match[4]!];
  const readings: Written[] = [
    [last, second, first],
    [last, first, second],
  ];
  if (order === 'mdy') readings.reverse();
  if (order === 'ymd' && last.length === 2) readings.unshift([first.padStart(2, '0'), second, last]);
  const ranked = order === 'ymd' && last.length === 4 ? match[2] === '.' : order !== undefined || match[2] === '.';
  return { readings, ranked, rest: rest(match) };
}

function monthNumber(name: string): string {
  const lower = name.toLowerCase();
  return String(MONTHS.findIndex((month) => month.startsWith(lower)) + 1);
}

function readClock(text: string): Clock | undefined {
  if (text === '') return { seconds: 0, fraction: '', offset: undefined };
  const match = CLOCK.exec(text);
  if (!match) return undefined;
  let hours = Number(match[1] ?? match[4]);
  const minutes = Number(match[2] ?? match[5]);
  const seconds = Number(match[3] ?? match[6] ?? 0);
  const [fraction = '', half, zone] = match.slice(7);
  if (hours > (half ? 12 : 23) || minutes > 59 || seconds > 59) return undefined;
  if (half) hours = (hours % 12) + (half.toLowerCase() === 'pm' ? 12 : 0);
  const offset = zone ? readOffset(zone) : undefined;
  if (zone && offset === undefined) return undefined;
  return { seconds: hours * 3600 + minutes * 60 + seconds, fraction: fraction.replace(/0+$/, ''), offset };
}

function exists({ year, month, day }: Moment): boolean {
  const leap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  const days = [31, leap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1];
  return days !== undefined && day >= 1 && day <= days;
}
