import { cleanCell, foldCase } from '../cell.ts';
import { DeltamarkError } from '../errors.ts';
import { didYouMean, listOf, quote } from '../text.ts';
import { NumberSpelling } from './number.ts';
import { BadArgument, type Spelling } from './spelling.ts';
import { TimeSpelling } from './time.ts';

/** What the rules of `as` say about one field. */
export interface FieldRule {
  spelling?: Spelling;
  /** `separator` splits a text into members; without one, the first of `|;,` that the text holds does. */
  set?: { separator: string | undefined };
  text?: true;
  ignoreCase?: true;
  emptyAsNull?: true;
}

function plain(rule: FieldRule): (argument?: string) => FieldRule {
  return (argument) => {
    if (argument !== undefined) throw new BadArgument('It takes no argument.');
    return rule;
  };
}

const RULES = new Map<string, (argument?: string) => FieldRule>([
  ['number', (argument) => ({ spelling: new NumberSpelling(argument) })],
  ['date', (argument) => ({ spelling: new TimeSpelling('date', argument) })],
  ['instant', (argument) => ({ spelling: new TimeSpelling('instant', argument) })],
  ['set', (argument) => ({ set: { separator: argument === 'space' ? ' ' : argument || undefined } })],
  ['text', plain({ text: true })],
  ['ignore-case', plain({ ignoreCase: true })],
  ['empty-as-null', plain({ emptyAsNull: true })],
]);

export function badRule(field: string, problem: string, hint: string): DeltamarkError {
  return new DeltamarkError('USAGE', `The rule for ${quote(field)} ${problem}.`, { hint, details: { field } });
}

/** Throws `USAGE` for a rule that does not exist, a bad argument, or rules that contradict each other. */
export function parseFieldRule(field: string, given: string | readonly string[]): FieldRule {
  const rule: FieldRule = {};
  for (const text of new Set([given].flat().map(String))) {
    const [, name = '', argument] = /^([^:]*)(?::(.*))?$/s.exec(text)!;
    const build = RULES.get(name);
    if (!build) {
      const hint = `${didYouMean(name, RULES.keys())}The rules are ${listOf([...RULES.keys()])}.`;
      throw badRule(field, `is ${quote(text)}, which does not exist`, hint);
    }
    let part: FieldRule;
    try {
      part = build(argument);
    } catch (error) {
      if (!(error instanceof BadArgument)) throw error;
      throw badRule(field, `is ${quote(text)}, which has a bad argument`, error.message);
    }
    if ((part.spelling && rule.spelling) || (part.set && rule.set)) {
      const hint = 'Give a field at most one of number, date and instant, and set only once.';
      throw badRule(field, `is ${quote(text)}, which contradicts another rule for that field`, hint);
    }
    Object.assign(rule, part);
  }
  return rule;
}

/** Applies `text` and `ignore-case`. */
export function foldText(rule: FieldRule, text: string): string {
  const spaced = rule.text ? cleanCell(text.replace(/[\u200b\u2060\ufeff]/g, '').replace(/[\s\x85]+/g, ' ')) : text;
  return rule.ignoreCase ? foldCase(spaced) : spaced;
}

/** The members of a set that is written as one text. */
export function splitSet(text: string, separator: string | undefined): string[] {
  const mark = separator ?? ['|', ';'].find((char) => text.includes(char)) ?? ',';
  return text
    .split(mark)
    .map((member) => member.trim())
    .filter((member) => member !== '');
}
