import type { Dialect } from './driver.ts';

const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** What SQLite and PostgreSQL spell alike. */
export const standardSql: Pick<Dialect, 'quote' | 'limited' | 'insert' | 'returning' | 'utcSuffix'> = {
  returning: true,
  utcSuffix: 'Z',
  quote,
  limited: (rest, limit) => `select ${rest} limit ${limit}`,
  insert(table, columns, values, id) {
    const row = columns.length > 0 ? `(${columns.join(', ')}) values (${values.join(', ')})` : 'default values';
    return `insert into ${table} ${row}${id ? ` returning ${quote(id.name)}` : ''}`;
  },
};
