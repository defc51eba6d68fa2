import type { ReactNode } from 'react';

const RELATIVE = new Intl.RelativeTimeFormat('en');
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: 'full', timeStyle: 'long' });

const UNITS: readonly [unit: Intl.RelativeTimeFormatUnit, seconds: number][] = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
];

function fromNow(at: Date): string {
  const ahead = (at.getTime() - Date.now()) / 1000;
  const [unit, seconds] = UNITS.find(([, seconds]) => Math.abs(ahead) >= seconds) ?? [];
  if (unit && seconds) return RELATIVE.format(Math.trunc(ahead / seconds), unit);
  return ahead > 5 ? 'within a minute' : 'just now';
}

const FORMS = { relative: fromNow, day: DAY.format, clock: CLOCK.format, moment: MOMENT.format };

export function timeText(at: string, form: keyof typeof FORMS): string {
  return FORMS[form](new Date(at));
}

export function Time({ at, form = 'relative' }: { at: string; form?: keyof typeof FORMS }): ReactNode {
  return (
    <time dateTime={at} title={EXACT.format(new Date(at))}>
      {timeText(at, form)}
    </time>
  );
}
