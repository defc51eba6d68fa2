import type { Command } from 'commander';
import { Document, isSeq, visit } from 'yaml';
import { escapeControls, listOf, plural, shellWord } from '../../core/text.ts';
import type { Profile } from '../../formats/profile.ts';
import { resolveProfile } from '../../formats/resolve-profile.ts';
import { type Suggestion, suggestProfile } from '../../formats/suggest-profile.ts';
import { addInputOptions, type InputFlags, readOptionsOf } from '../input-options.ts';
import { addExamples, addJsonOption, type JsonFlag, repeated } from '../options.ts';
import { print, printJson } from '../print.ts';
import { sayNotice, sayWaitingForInput } from '../terminal.ts';

interface ProfileFlags extends InputFlags, JsonFlag {
  key?: string[];
}

const MOST_FIELDS_SHOWN = 40;

export function define(command: Command): void {
  command
    .description('Prints how an input is read, as a file for --profile, with its fields and likely keys in comments.')
    .argument('<input>', 'a file, a URL, or - for standard input')
    .option('-k, --key <field>', 'the key if you know it; it helps to find the header, sheet or records', repeated)
    .action(profile);
  addExamples(addJsonOption(addInputOptions(command)), {
    'Which fields would make a key?': 'deltamark profile accounts.csv',
    'Start a profile for a fixed-width file': 'deltamark profile stock.txt --input-format fixed > stock.yaml',
  });
}

async function profile(input: string, flags: ProfileFlags): Promise<void> {
  const { profile: base, onDetect: _onDetect, ...settings } = readOptionsOf(flags);
  if (input === '-') sayWaitingForInput();
  const suggestion = await suggestProfile(input, await resolveProfile(settings, base), flags.key ?? []);
  for (const notice of suggestion.notices) sayNotice(notice);
  if (flags.json) return printJson(suggestion);
  const comments = commentsOn(suggestion).map((line) => `# ${escapeControls(line)}\n`);
  return print(comments.join('') + toYaml(suggestion.profile));
}

function commentsOn({ fields, keys, sampled, complete }: Suggestion): string[] {
  const named = fields.length === 0 ? [] : [`Fields: ${listOf(fields, 'and', MOST_FIELDS_SHOWN)}`];
  if (sampled === 0) return [...named, 'There is no record to suggest a key from.'];
  const records = `${complete ? 'the' : 'the first'} ${plural(sampled, 'record')}`;
  if (keys.length === 0) return [...named, `No key was found that tells ${records} apart.`];
  const options = keys.map((key) => `  ${key.map((field) => `-k ${shellWord(field)}`).join(' ')}`);
  return [...named, `Keys that tell ${records} apart, likeliest first:`, ...options];
}

/** One line for each field of a fixed-width file. Names come from the input, so they are escaped for a terminal. */
function toYaml(settings: Profile): string {
  const document = new Document(settings, { aliasDuplicateObjects: false });
  visit(document, {
    Map(_key, node, path) {
      node.flow = isSeq(path.at(-1)) && node.has('start');
    },
    Scalar(_key, node) {
      if (typeof node.value === 'string' && !/^\p{L}[\p{L}\p{N}_/-]*$/u.test(node.value)) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document
    .toString({ lineWidth: 0, doubleQuotedAsJSON: true })
    .trimEnd()
    .split('\n')
    .map(escapeControls)
    .join('\n');
}
