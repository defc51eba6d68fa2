import { readFile } from 'node:fs/promises';
import type { z } from 'zod';
import { codeOf, DeltamarkError, messageOf } from '../core/errors.ts';
import { didYouMean, escapeControls, listOf, quote } from '../core/text.ts';
import type { Profile } from './profile.ts';
import { profileSchema } from './profile-schema.ts';

/** Reads a profile file, in YAML or JSON. */
export async function loadProfile(path: string): Promise<Profile> {
  const subject = `The profile ${escapeControls(path)}`;
  const bytes = await readFile(path).catch((cause) => {
    const fault = codeOf(cause) === 'ENOENT' ? 'does not exist' : `cannot be read (${codeOf(cause)})`;
    throw new DeltamarkError('INVALID_CONFIG', `${subject} ${fault}.`, {
      hint: 'Check the path. "deltamark profile FILE" prints a profile to start from.',
      cause,
    });
  });
  const { parse } = await import('yaml');
  let settings: unknown;
  try {
    // Windows PowerShell redirects output as UTF-16.
    const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8';
    settings = parse(new TextDecoder(encoding, { fatal: true }).decode(bytes), { logLevel: 'error' });
  } catch (cause) {
    const fault = escapeControls(messageOf(cause).replace(/:?\n.*/s, ''));
    throw new DeltamarkError('INVALID_CONFIG', `${subject} is not YAML or JSON: ${fault}.`, {
      hint: 'Correct the file. In YAML, put a delimiter such as "|" or "," in quotes.',
      cause,
    });
  }
  return checkProfile(settings ?? {}, subject);
}

/** Reports every problem at once. `subject` starts the message. */
export function checkProfile(settings: unknown, subject: string): Profile {
  const checked = profileSchema.safeParse(settings);
  if (checked.success) return checked.data;
  const { issues } = checked.error;
  const problems = issues.map(describe);
  const names = Object.keys(profileSchema.shape);
  const stray = issues.find((issue) => issue.code === 'unrecognized_keys')?.keys[0];
  throw new DeltamarkError('INVALID_CONFIG', `${subject} cannot be used: ${listOf(problems)}.`, {
    hint: `${didYouMean(stray ?? '', names)}The settings are ${listOf(names, 'and', names.length)}.`,
    details: { problems },
  });
}

function describe(issue: z.core.$ZodIssue): string {
  const place = issue.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  const fault =
    issue.code === 'unrecognized_keys'
      ? `there is no setting ${listOf(
          issue.keys.map((name) => quote(name)),
          'or',
        )}`
      : issue.message.replace(/^(Invalid (input|option)|Too \w+): /, '');
  return place === '' ? fault : `${place.slice(1)}: ${fault}`;
}
