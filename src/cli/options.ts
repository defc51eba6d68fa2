import type { Command } from 'commander';
import { usageError } from './failure.ts';

export interface LedgerFlags {
  store?: string;
  env?: string;
}

export type Pair = readonly [name: string, value: string];

export interface JsonFlag {
  json?: boolean;
}

export function addLedgerOptions(command: Command): Command {
  return command
    .optionsGroup('Ledger:')
    .option('--store <path-or-url>', 'a file or a postgres:// URL (default: $DELTAMARK_STORE, or .deltamark/ledger.db)')
    .option('--env <name>', 'the environment (default: $DELTAMARK_ENV, or "default")')
    .optionsGroup('Options:');
}

export function addCollectionOption(command: Command, description = 'the collection'): Command {
  return command.requiredOption('-c, --collection <name>', description);
}

export function addJsonOption(command: Command): Command {
  return command.option('--json', 'print JSON');
}

/** Ends `--help` with command lines, each under what it does. */
export function addExamples(command: Command, examples: Readonly<Record<string, string>>): Command {
  const entries = Object.entries(examples).map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return command.addHelpText('after', `\nExamples:\n${entries.join('\n\n')}`);
}

/** Parses an option that may be given several times. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function wholeNumber(flag: string, least = 0): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw usageError(`${flag} cannot be ${JSON.stringify(text)}.`, `Give a whole number, ${least} or more.`);
  };
}

export function oneOf<T extends string>(flag: string, choices: readonly T[]): (text: string) => T {
  return (text) => {
    const choice = choices.find((candidate) => candidate === text);
    if (choice !== undefined) return choice;
    throw usageError(`${flag} cannot be ${JSON.stringify(text)}.`, `Choose from: ${choices.join(', ')}.`);
  };
}

export function seconds(flag: string): (text: string) => number {
  return (text) => {
    if (/^\d{1,9}(\.\d+)?$/.test(text)) return Number(text);
    throw usageError(`${flag} cannot be ${JSON.stringify(text)}.`, 'Give a number of seconds.');
  };
}

/** Parses a repeatable `NAME=VALUE`, split at the first equals sign. `form` shows it in the hint. */
export function pairs(flag: string, form: string): (text: string, earlier?: readonly Pair[]) => Pair[] {
  return (text, earlier = []) => {
    const at = text.indexOf('=');
    if (at < 1) throw usageError(`${flag} cannot be ${JSON.stringify(text)}.`, `Write it as ${flag} ${form}.`);
    return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
  };
}

/** Refuses the first two of these options that are both given. */
export function atMostOne(options: Readonly<Record<string, unknown>>, hint = 'Give one of them.'): void {
  const [one, other] = Object.keys(options).filter((flag) => options[flag] !== undefined && options[flag] !== false);
  if (other) throw usageError(`${one} and ${other} cannot go together.`, hint);
}
