import type { Dialect } from '../sql/driver.ts';

/** The name under which a write gives the number of rows that it matched. */
export const COUNT_COLUMN = 'deltamark_count';

const quote = (name: string): string => `[${name.replaceAll(']', ']]')}]`;

export const mssqlDialect: Dialect = {
  booleans: false,
  arrays: false,
  nonFinite: false,
  returning: true,
  utcSuffix: 'Z',
  quote,
  placeholder: (position) => `@p${position}`,
  limited: (rest, limit) => `select top (${limit}) ${rest}`,
  insert(table, columns, values, id) {
    const head = `insert into ${table}${columns.length > 0 ? ` (${columns.join(', ')})` : ''}`;
    const row = columns.length > 0 ? `values (${values.join(', ')})` : 'default values';
    if (!id) return `${head} ${row}`;
    // A table with triggers allows OUTPUT only INTO another. As text, a decimal id keeps its digits.
    const [type, style] = id.kind === 'bytes' ? ['varbinary(900)', ''] : ['nvarchar(4000)', ', 126'];
    const output = `output convert(${type}, inserted.${quote(id.name)}${style}) into @ids`;
    return `declare @ids table (id ${type}); ${head} ${output} ${row}; select id from @ids`;
  },
  counted: (sql) => `${sql}; select @@rowcount as ${quote(COUNT_COLUMN)}`,
};
