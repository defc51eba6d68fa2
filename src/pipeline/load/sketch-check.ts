import type { z } from 'zod';
import { isFields, setField } from '../../core/value.ts';
import type { Sketch } from '../expression/syntax.ts';
import { explainIssues, type Issue, type Path, valueAt } from '../issues.ts';

export function startsWith(path: Path, prefix: Path): boolean {
  return prefix.length <= path.length && prefix.every((name, index) => name === path[index]);
}

/** The ways in which a value is sure not to fit `schema`, whatever its holes turn out to hold. */
export function certainIssues({ known, holes }: Sketch, schema: z.ZodType, subject: string): Issue[] {
  if (holes.some((hole) => hole.length === 0)) return [];
  const value = structuredClone(known);
  // A computed key is there, as far as unknown and missing keys go.
  for (const hole of holes) {
    const owner = valueAt(value, hole.slice(0, -1));
    if (isFields(owner)) setField(owner, String(hole.at(-1)), '?');
  }
  const { error } = schema.safeParse(value);
  if (!error) return [];
  const touchesHole = ({ path, atKey }: Issue): boolean =>
    !atKey && holes.some((hole) => startsWith(path, hole) || startsWith(hole, path));
  return explainIssues(error, schema, value, subject).filter((issue) => !touchesHole(issue));
}

/** The part of a sketch at `path`, less the keys `except`. An absent part is an empty map. */
export function sketchAt({ known, holes }: Sketch, path: Path, except: readonly string[] = []): Sketch {
  if (holes.some((hole) => startsWith(path, hole))) return { known: undefined, holes: [[]] };
  const part = valueAt(known, path) ?? {};
  const kept = isFields(part)
    ? Object.fromEntries(Object.entries(part).filter(([key]) => !except.includes(key)))
    : part;
  const inner = holes.filter((hole) => startsWith(hole, path)).map((hole) => hole.slice(path.length));
  return { known: kept as Sketch['known'], holes: inner.filter(([key]) => !except.includes(String(key))) };
}
