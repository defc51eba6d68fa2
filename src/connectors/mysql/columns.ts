import type { FieldPacket } from 'mysql2';
import { shortestFloat32 } from '../sql/decode.ts';
import type { Cell, Column, Kind } from '../sql/driver.ts';

const FLOAT = 4;
const BIT = 16;
const GEOMETRY = 255;
const BINARY_CHARSET = 63;
const PRIMARY_KEY_FLAG = 2;
const AUTO_INCREMENT_FLAG = 512;

/** By the protocol's type codes. The other types hold text or bytes, as their character set says. */
const KINDS: Readonly<Record<number, Kind>> = {
  0: 'decimal',
  1: 'integer',
  2: 'integer',
  3: 'integer',
  [FLOAT]: 'float',
  5: 'float',
  7: 'instant',
  8: 'integer',
  9: 'integer',
  10: 'text', // DATE
  11: 'time',
  12: 'datetime',
  13: 'integer', // YEAR
  [BIT]: 'integer',
  245: 'json',
  246: 'decimal',
};

/** MariaDB tells of its JSON and UUID columns only in these. */
type Field = FieldPacket & { extendedFormat?: string; extendedTypeName?: string };

export function columnOf(field: Field): Column {
  const plain = KINDS[field.columnType!] ?? (field.characterSet === BINARY_CHARSET ? 'bytes' : 'text');
  return {
    name: field.name,
    kind: field.extendedFormat === 'json' ? 'json' : plain,
    form: field.extendedTypeName === 'uuid' ? 'uuid' : undefined,
    primary: (Number(field.flags) & PRIMARY_KEY_FLAG) !== 0,
    generated: (Number(field.flags) & AUTO_INCREMENT_FLAG) !== 0,
  };
}

export function cellOf(field: Field, value: unknown): Cell {
  if (value === null) return null;
  if (field.columnType === FLOAT) return shortestFloat32(value as number);
  if (field.columnType === BIT) return BigInt(`0x0${(value as Buffer).toString('hex')}`);
  // The driver turns a shape into objects of points.
  return field.columnType === GEOMETRY ? JSON.stringify(value) : (value as Cell);
}
