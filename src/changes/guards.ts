import type { Problem } from '../core/change.ts';
import { DeltamarkError } from '../core/errors.ts';
import { formatCount, plural, quote, shellWord } from '../core/text.ts';
import type { FindOptions } from './options.ts';
import type { Scanned } from './scan/scan.ts';

const MOST_RECORDS = 10;
const MOST_SHARE = 0.25;

/** Which guard holds a run, why, and what else than applying it would settle that. */
export interface Objection {
  guard: 'empty-input' | 'deletes' | 'respelling';
  cause: string;
  advice: string;
}

function isSuspicious(count: number, baseline: number): boolean {
  return count > MOST_RECORDS && count > MOST_SHARE * baseline;
}

/** How many deletes `maxDeletes` allows in a baseline of a given size. Throws `USAGE` if it is neither count nor share. */
export function deleteLimitOf(maxDeletes: FindOptions['maxDeletes']): ((baseline: number) => number) | undefined {
  if (maxDeletes === undefined) return undefined;
  const [, count, share] = /^(?:(\d+)|(\d+(?:\.\d+)?)%)$/.exec(String(maxDeletes)) ?? [];
  if (count !== undefined) return () => Number(count);
  if (Number(share) <= 100) return (baseline) => (baseline * Number(share)) / 100;
  throw new DeltamarkError('USAGE', `${quote(String(maxDeletes))} is no limit on deletes.`, {
    hint: 'Give --max-deletes a count, such as 500, or a share of the baseline, such as 5%.',
  });
}

export function checkGuards(scanned: Scanned, options: FindOptions): Objection | undefined {
  return (
    (options.allowDeletes ? undefined : deleteGuard(scanned, options)) ??
    (options.allowRespelling ? undefined : respellingGuard(scanned))
  );
}

function deleteGuard(
  { findings: { deleted }, records, baseline }: Scanned,
  options: FindOptions,
): Objection | undefined {
  const whole = `${plural(baseline, 'record')}${options.scope ? ' in the scope' : ''}`;
  const advice =
    'Check that the input is complete. If it is meant to be only a part, run again with --partial; if the deletes are right, with --allow-deletes.';
  if (records === 0 && deleted > 0) {
    return {
      guard: 'empty-input',
      cause: `the input has no records, so it would delete all of the baseline's ${whole}`,
      advice,
    };
  }
  const limit = deleteLimitOf(options.maxDeletes);
  if (limit ? deleted <= limit(baseline) : !isSuspicious(deleted, baseline)) return undefined;
  const measure = limit
    ? `, more than --max-deletes ${options.maxDeletes} allows`
    : ` (${Math.round((100 * deleted) / baseline)}%)`;
  return {
    guard: 'deletes',
    cause: `it would delete ${formatCount(deleted)} of the baseline's ${whole}${measure}`,
    advice,
  };
}

function respellingGuard({ diagnosis, baseline }: Scanned): Objection | undefined {
  if (!isSuspicious(diagnosis.respelled, baseline)) return undefined;
  return {
    guard: 'respelling',
    cause: `${formatCount(diagnosis.respelled)} of ${plural(baseline, 'record')} differ only in how a date or a number is spelled`,
    advice: `${diagnosis.respellingAdvice()} If they are real updates, pass --allow-respelling.`,
  };
}

export function problemOf({ cause, advice }: Objection, run: string): Problem {
  const id = shellWord(run);
  return {
    code: 'RUN_HELD',
    message: `The run is held, and nothing was released: ${cause}.`,
    hint: `${advice} To release this run as it is, use \`deltamark apply ${id}\`; \`deltamark show ${id}\` shows it.`,
  };
}
