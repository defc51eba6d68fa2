import type { FormatReader } from './format-reader.ts';
import type { Format } from './profile.ts';

/** Each format is loaded when an input first needs it. */
export const READERS: Readonly<Partial<Record<Format, () => Promise<FormatReader>>>> = {
  delimited: async () => (await import('./delimited/read.ts')).readDelimited,
  json: async () => (await import('./json/read.ts')).readJson,
  jsonl: async () => (await import('./json/read-lines.ts')).readJsonLines,
  xml: async () => (await import('./xml/read.ts')).readXml,
};
