import type { Cell, Statement } from '../sql/driver.ts';
import { mssqlDialect } from './dialect.ts';

/**
 * The driver reads a decimal into a double, and has no hook against it. So the server is asked what a query will give,
 * and if that has a long decimal, to send it as text. This leaves the query as it was written.
 */
export function describeQuery(sql: string, declarations: string): Statement {
  return {
    sql: `select name, system_type_name, cast([precision] as int) as digits
      from sys.dm_exec_describe_first_result_set(@p1, @p2, 0) order by column_ordinal`,
    values: [sql, declarations || null],
  };
}

/** The definition for WITH RESULT SETS; none if the query needs none, or the server could not describe it. */
export function resultDefinition(described: readonly (readonly Cell[])[]): string | undefined {
  const isLong = ([, type, digits]: readonly Cell[]): boolean =>
    /^(decimal|numeric)/.test(String(type)) && Number(digits) > 15;
  if (!described.some(isLong) || described.some(([name, type]) => !name || !type)) return undefined;
  return described
    .map((row) => `${mssqlDialect.quote(String(row[0]))} ${isLong(row) ? 'varchar(50)' : row[1]}`)
    .join(', ');
}

export function withResultDefinition({ sql, values }: Statement, declarations: string, definition: string): Statement {
  const passed = values.map((_, i) => `@p${i + 1}`);
  const query = `@p${values.length + 1}`;
  const call = values.length > 0 ? [query, `@p${values.length + 2}`, ...passed] : [query];
  return {
    sql: `exec sys.sp_executesql ${call.join(', ')} with result sets ((${definition}))`,
    values: [...values, sql, ...(values.length > 0 ? [declarations] : [])],
  };
}
