const TIMESTAMP = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)?\s?(Z|[+-]\d\d(?::?\d\d){0,2})?)?$/i;

/** Drops the zeros that end a fraction of a second, so that a column's precision does not show in its values. */
export function trimFraction(time: string): string {
  return time.replace(/(\.\d*?)0*$/, (_, kept: string) => (kept === '.' ? '' : kept));
}

/**
 * `YYYY-MM-DDTHH:MM:SS.FRACTION` with every digit, in UTC if `text` has an offset. Gives `undefined` for anything else,
 * such as `infinity`, which is left to the database.
 */
export function utcTimestamp(text: string): string | undefined {
  const match = TIMESTAMP.exec(text);
  if (!match) return undefined;
  const [, date, minutes = '00:00', seconds = ':00', fraction = '', zone = ''] = match;
  const local = `${date}T${minutes}${seconds}`;
  const [hours = 0, extraMinutes = 0, extraSeconds = 0] = (zone.match(/\d\d/g) ?? []).map(Number);
  const offset = (zone.startsWith('-') ? -1000 : 1000) * (hours * 3600 + extraMinutes * 60 + extraSeconds);
  if (offset === 0) return local + trimFraction(fraction);
  const wall = new Date(`${local}Z`);
  // Date takes 30 February for a day in March.
  if (Number.isNaN(wall.getTime()) || !wall.toISOString().startsWith(local)) return undefined;
  const shifted = new Date(wall.getTime() - offset).toISOString();
  return shifted.length === 24 ? shifted.slice(0, 19) + trimFraction(fraction) : undefined;
}
