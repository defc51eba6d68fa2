const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;

export type Style = keyof typeof STYLES;
export type Paint = Record<Style, (text: string) => string>;

/** Without `color`, every style leaves its text as it is. */
export function painter(color: boolean): Paint {
  const styles = Object.entries(STYLES).map(([name, code]) => [
    name,
    (text: string) => (color && text !== '' ? `\x1b[${code}m${text}\x1b[0m` : text),
  ]);
  return Object.fromEntries(styles) as Paint;
}
