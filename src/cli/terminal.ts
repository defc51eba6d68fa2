import type { Notice } from '../core/notice.ts';
import { escapeControls } from '../core/text.ts';

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;

export type Paint = Record<keyof typeof STYLES, (text: string) => string>;

/** Colour is for terminals. `NO_COLOR` turns it off, and `FORCE_COLOR` on. */
export function usesColor(stream: { isTTY?: boolean }): boolean {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  if (NO_COLOR) return false;
  if (FORCE_COLOR) return FORCE_COLOR !== '0';
  return stream.isTTY === true && TERM !== 'dumb';
}

export function paintFor(stream: { isTTY?: boolean }): Paint {
  const color = usesColor(stream);
  const styles = Object.entries(STYLES).map(([name, code]) => [
    name,
    (text: string) => (color ? `\x1b[${code}m${text}\x1b[0m` : text),
  ]);
  return Object.fromEntries(styles) as Paint;
}

let statusShown = false;

/** Shows a line on standard error that the next one replaces. An empty one only removes the last. */
export function showStatus(line: string): void {
  if (line === '' && !statusShown) return;
  statusShown = line !== '';
  process.stderr.write(`\r${line}\x1b[K`);
}

/** Writes a line to standard error. Text from users must have gone through `escapeControls`. */
export function say(line: string): void {
  showStatus('');
  process.stderr.write(`${line}\n`);
}

export function sayNotice(notice: Notice): void {
  say(`${paintFor(process.stderr).yellow('notice:')} ${escapeControls(notice.message)}`);
}
