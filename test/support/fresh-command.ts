import { statSync } from 'node:fs';
import { bundleCommand } from '../../scripts/bundle-command.mjs';

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** After `tsc` alone, as in watch mode, tests must not run an older bundle. */
export async function setup() {
  if (changedAt('dist') > 0 && changedAt('.cache/tsc.json') > changedAt('dist/bin/deltamark.js')) await bundleCommand();
}
