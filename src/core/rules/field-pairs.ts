import { columnIndex, NAME_FORMS } from '../path.ts';
import type { Scope } from './scope.ts';

/** One field, with the name it has in each of two records. */
export interface FieldPair {
  /** As in `after`, else as in `before`. */
  name: string;
  before: string | undefined;
  after: string | undefined;
  scope: Scope;
}

/** Matches the fields of two records by name, then by `rename`. Those of `after` come first, in their order. */
export function pairFields(
  before: readonly string[],
  after: readonly string[],
  scope: Scope,
  loose: boolean,
): FieldPair[] {
  const partners = new Map<string, string>();
  const unpaired = new Set(before);
  const pair = (name: string, partner: string | undefined): void => {
    if (partner !== undefined && !partners.has(name) && unpaired.delete(partner)) partners.set(name, partner);
  };
  for (const form of loose ? NAME_FORMS : NAME_FORMS.slice(0, 1)) {
    if (unpaired.size === 0) break;
    const older = uniqueByForm(before, form);
    for (const [formed, name] of uniqueByForm(after, form)) if (name !== undefined) pair(name, older.get(formed));
  }
  for (const name of after) {
    if (partners.has(name) || unpaired.size === 0) continue;
    for (const alias of scope.aliases(name, loose).slice(1))
      pair(name, loose ? before[columnIndex(before, alias)] : alias);
  }
  const siblings = new Set([...before, ...after]);
  const build = (name: string, older: string | undefined, newer: string | undefined): FieldPair => ({
    name,
    before: older,
    after: newer,
    scope: scope.child(older === undefined || older === name ? [name] : [name, older], siblings, loose),
  });
  return [
    ...after.map((name) => build(name, partners.get(name), name)),
    ...[...unpaired].map((name) => build(name, name, undefined)),
  ];
}

/** Each name under its form; undefined where two names share a form, since matching by it would merge them. */
function uniqueByForm(names: readonly string[], form: (name: string) => string): Map<string, string | undefined> {
  const found = new Map<string, string | undefined>();
  for (const name of names) {
    const formed = form(name);
    found.set(formed, found.has(formed) ? undefined : name);
  }
  return found;
}

interface Shape {
  before: readonly string[];
  after: readonly string[];
  loose: boolean;
  pairs: FieldPair[];
}

const REMEMBERED_SHAPES = 64;

/** `pairFields` for records, which mostly have the same few shapes. */
export class PairCache {
  readonly #shapes = new WeakMap<Scope, Shape[]>();

  pairs(before: readonly string[], after: readonly string[], scope: Scope, loose: boolean): FieldPair[] {
    let shapes = this.#shapes.get(scope);
    if (!shapes) {
      shapes = [];
      this.#shapes.set(scope, shapes);
    }
    for (const shape of shapes) {
      if (shape.loose === loose && sameNames(shape.after, after) && sameNames(shape.before, before)) return shape.pairs;
    }
    const pairs = pairFields(before, after, scope, loose);
    if (shapes.unshift({ before, after, loose, pairs }) > REMEMBERED_SHAPES) shapes.pop();
    return pairs;
  }
}

function sameNames(a: readonly string[], b: readonly string[]): boolean {
  if (a.length !== b.length) return false;
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return false;
  return true;
}
