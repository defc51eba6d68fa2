import { messageOf } from '../../core/errors.ts';
import { didYouMean, quote } from '../../core/text.ts';
import type { PipelineOutline } from '../summary.ts';
import { pipelineForm } from './form.ts';
import type { YamlFile } from './yaml-file.ts';

export async function planSchedule(value: unknown, file: YamlFile): Promise<PipelineOutline['schedule']> {
  const given = pipelineForm.shape.schedule.safeParse(value).data;
  if (given === undefined) return undefined;
  const { cron, timezone } = typeof given === 'string' ? { cron: given, timezone: undefined } : given;
  const { Cron } = await import('croner');
  const spot = { path: ['schedule', 'cron'] };
  try {
    if (!new Cron(cron).nextRun()) file.report(spot, `The schedule ${quote(cron)} never comes.`);
  } catch (error) {
    file.report(spot, `${quote(cron)} is not a cron pattern: ${messageOf(error).replace(/^CronPattern: |\.$/g, '')}.`);
  }
  if (timezone === undefined) return { cron };
  if (!isTimeZone(timezone)) {
    const advice = didYouMean(timezone, Intl.supportedValuesOf('timeZone')) || 'Use a name such as Europe/Berlin.';
    file.report({ path: ['schedule', 'timezone'] }, `Unknown time zone ${quote(timezone)}. ${advice}`.trim());
  }
  return { cron, timezone };
}

function isTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}
