import { stringifyJson } from '../core/json.ts';
import { escapeControls } from '../core/text.ts';
import { isClosedPipe, pour } from './destinations/destination.ts';
import { standardOutput } from './destinations/stream.ts';
import { paintFor } from './terminal.ts';

// Standard output of the commands that only show something.

export function print(text: string): Promise<void> {
  return pour([`${text}\n`], standardOutput()).catch(forgiveClosedPipe);
}

/** Where nothing is delivered, a reader that leaves early is no failure. */
export function forgiveClosedPipe(error: unknown): void {
  if (!isClosedPipe(error)) throw error;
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
