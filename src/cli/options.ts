import type { Command } from 'commander';
import { usageError } from './failure.ts';

export interface LedgerFlags {
  store?: string;
  env?: string;
}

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
