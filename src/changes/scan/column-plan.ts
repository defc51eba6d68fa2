import type { ColumnKind } from '../../core/compare.ts';

/** How the kernel is to compare the rows of one delimited layout. kernel/pack/index.ts describes the bytes. */
export interface ColumnPlan {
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
): ColumnPlan {
  const names = order.map((column) => Buffer.from(`${JSON.stringify(columns[column])},`));
  let end = 16 * order.length;
  const steps = order.flatMap((column, n) => {
    end += names[n]!.length;
    return [column, KINDS.indexOf(kinds[column]!), end - names[n]!.length, end];
  });
  const bytes = Buffer.concat([new Uint8Array(Uint32Array.from(steps).buffer), ...names]);
  return { delimiter, columns: columns.length, bytes };
}
