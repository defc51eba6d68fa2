import type { Cell, Column, Kind } from '../sql/driver.ts';

/** The built-in types by their fixed ids, each with the id of its array type. Any other type is read as text. */
const TYPES: readonly (readonly [id: number, arrayId: number, kind: Kind, form?: Column['form']])[] = [
  [16, 1000, 'boolean'],
  [17, 1001, 'bytes'],
  [19, 1003, 'text'], // name
  [20, 1016, 'integer'], // bigint
  [21, 1005, 'integer'], // smallint
  [23, 1007, 'integer'],
  [25, 1009, 'text'],
  [26, 1028, 'integer'], // oid
  [114, 199, 'json'],
  [650, 651, 'text'], // cidr
  [700, 1021, 'float'], // real
  [701, 1022, 'float'],
  [869, 1041, 'text'], // inet
  [1042, 1014, 'text', 'padded'],
  [1043, 1015, 'text'], // varchar
  [1082, 1182, 'text'], // date
  [1083, 1183, 'time'],
  [1114, 1115, 'datetime'],
  [1184, 1185, 'instant'],
  [1186, 1187, 'text'], // interval
  [1700, 1231, 'decimal'],
  [2950, 2951, 'text', 'uuid'],
  [3802, 3807, 'json'], // jsonb
];

const BY_ID = new Map<number, Omit<Column, 'name'>>(
  TYPES.flatMap(([id, arrayId, kind, form]) => [
    [id, { kind, form }],
    [arrayId, { kind, form, array: true }],
  ]),
);

export function columnOf(name: string, typeId: number): Column {
  return { name, kind: 'text', ...BY_ID.get(typeId) };
}

/** Takes a table's quoted name. A domain counts as its base type. */
export const DESCRIBE_TABLE = `
  select a.attname,
    case when t.typtype = 'd' then t.typbasetype else t.oid end,
    t.typcategory = 'A',
    exists (select from pg_catalog.pg_index i where i.indrelid = a.attrelid and i.indisprimary and a.attnum = any (i.indkey)),
    a.atthasdef or a.attidentity <> '' or t.typdefault is not null or c.relkind = 'v' or c.relhastriggers and a.attnotnull
  from pg_catalog.pg_attribute a
    join pg_catalog.pg_type t on t.oid = a.atttypid
    join pg_catalog.pg_class c on c.oid = a.attrelid
  where a.attrelid = pg_catalog.to_regclass($1) and a.attnum > 0 and not a.attisdropped
  order by a.attnum`;

export function describedColumn([name, typeId, array, primary, generated]: readonly (string | null)[]): Column {
  return {
    ...columnOf(name!, Number(typeId)),
    array: array === 't',
    primary: primary === 't',
    generated: generated === 't',
  };
}

/** From PostgreSQL's text form. */
export function cellOf(kind: Kind, text: Cell): Cell {
  if (Array.isArray(text)) return text.map((element) => cellOf(kind, element));
  if (typeof text !== 'string') return text;
  if (kind === 'boolean') return text === 't';
  return kind === 'bytes' ? Buffer.from(text.slice(2), 'hex') : text;
}
