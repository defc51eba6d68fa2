import type { ColumnKind } from '../../core/compare.ts';
import { memberFormOf } from '../../formats/member-form.ts';
import type { Layout } from '../../formats/source.ts';
import type { Terms } from '../terms.ts';

/** How the kernel is to compare the records of one layout. kernel/pack/notes.ts describes the bytes. */
export interface UpdatePlan {
  readonly delimiter: number;
  readonly columns: number;
  readonly bytes: Buffer;
}

const KINDS: readonly ColumnKind[] = ['ignored', 'plain', 'ruled'];

/** `order` lists the columns as `changed` does. */
export function columnPlan(
  columns: readonly string[],
  delimiter: number,
  order: readonly number[],
  kinds: readonly ColumnKind[],
): UpdatePlan {
  const names = order.map((column) => Buffer.from(`${JSON.stringify(columns[column])},`));
  let end = 16 * order.length;
  const steps = order.flatMap((column, n) => {
    end += names[n]!.length;
    return [column, KINDS.indexOf(kinds[column]!), end - names[n]!.length, end];
  });
  const bytes = Buffer.concat([new Uint8Array(Uint32Array.from(steps).buffer), ...names]);
  return { delimiter, columns: columns.length, bytes };
}

/** For JSON and XML, unless a rule could bear on them. */
export function memberPlan(layout: Layout, { key, rules: { exact, ...rules } }: Terms): UpdatePlan | undefined {
  const bytes = Object.keys(rules).length === 0 ? memberFormOf(layout, key) : undefined;
  return bytes && { delimiter: 0, columns: 0, bytes };
}
