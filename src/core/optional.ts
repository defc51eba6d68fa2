import { codeOf, DeltamarkError } from './errors.ts';

/** Loads an optional peer, or names the packages to install. `purpose` completes "... is needed for". */
export async function loadOptional<T>(packages: string, purpose: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    if (codeOf(cause) !== 'ERR_MODULE_NOT_FOUND') throw cause;
    throw new DeltamarkError('MISSING_DRIVER', `A package that is needed for ${purpose} is not installed.`, {
      hint: `Install it beside deltamark: npm install ${packages}`,
      details: { packages: packages.split(' ') },
      cause,
    });
  }
}
