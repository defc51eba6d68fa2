import { codeOf, DeltamarkError, messageOf } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import { escapeControls } from '../core/text.ts';
import { paintFor } from './terminal.ts';

// Standard output of the commands that only show something. A reader that leaves early, like `head`, is no failure.

export function print(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(`${text}\n`, (cause) => {
      if (!cause || codeOf(cause) === 'EPIPE' || codeOf(cause) === 'ERR_STREAM_DESTROYED') return resolve();
      reject(
        new DeltamarkError('OUTPUT_FAILED', `Could not write to standard output: ${messageOf(cause)}.`, {
          hint: 'Make room where it leads, or send it elsewhere.',
          cause,
        }),
      );
    });
  });
}

/** Prints one JSON document. */
export function printJson(value: unknown): Promise<void> {
  return print(stringifyJson(value));
}

/** Prints aligned columns. Numbers stand to the right, and control characters are spelled out. */
export function printTable(
  headings: readonly string[],
  rows: readonly (readonly (string | number)[])[],
): Promise<void> {
  const lines = [headings, ...rows].map((row) => row.map((cell) => escapeControls(String(cell))));
  const widths = headings.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]!.length), 0));
  const align = (cell: string, column: number): string =>
    typeof rows[0]?.[column] === 'number' ? cell.padStart(widths[column]!) : cell.padEnd(widths[column]!);
  const [heading, ...body] = lines.map((line) => line.map(align).join('  ').trimEnd());
  return print([paintFor(process.stdout).bold(heading!), ...body].join('\n'));
}
