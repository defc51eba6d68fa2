import type * as Tedious from 'tedious';
import type { Cell } from '../sql/driver.ts';

type DataType = (typeof Tedious.TYPES)[keyof typeof Tedious.TYPES];

export interface Parameter {
  readonly name: string;
  readonly type: DataType;
  readonly value: Cell;
  /** Fixed for each type, so that the server can reuse a plan. Past the limit, the driver declares `max`. */
  readonly length?: number;
  /** As T-SQL declares the type. */
  readonly declared: string;
}

/**
 * Decimals and times arrive here as text, which the server converts exactly. With `narrow`, ASCII text goes as varchar:
 * compared with nvarchar, a varchar key column may be scanned rather than searched.
 */
export function parametersOf(types: typeof Tedious.TYPES, values: readonly Cell[], narrow: boolean): Parameter[] {
  return values.map((value, i) => ({ name: `p${i + 1}`, ...typed(types, value, narrow) }));
}

export function declarationsOf(parameters: readonly Parameter[]): string {
  return parameters.map(({ name, declared }) => `@${name} ${declared}`).join(', ');
}

function typed(types: typeof Tedious.TYPES, value: Cell, narrow: boolean): Omit<Parameter, 'name'> {
  if (typeof value === 'boolean') return { type: types.Bit, value, declared: 'bit' };
  if (typeof value === 'number' && !Number.isSafeInteger(value)) return { type: types.Float, value, declared: 'float' };
  if (typeof value === 'number' && (value | 0) === value) return { type: types.Int, value, declared: 'int' };
  if (typeof value === 'number' || typeof value === 'bigint') {
    return { type: types.BigInt, value: String(value), declared: 'bigint' };
  }
  if (Buffer.isBuffer(value)) return sized(types.VarBinary, 'varbinary', value, 8000);
  const text = value === null ? null : String(value);
  if (narrow && text !== null && /^[ -~]*$/.test(text)) return sized(types.VarChar, 'varchar', text, 8000);
  return sized(types.NVarChar, 'nvarchar', text, 4000);
}

function sized(type: DataType, name: string, value: string | Buffer | null, limit: number): Omit<Parameter, 'name'> {
  const length = Math.max(limit, value?.length ?? 0);
  return { type, value, length, declared: `${name}(${length > limit ? 'max' : limit})` };
}
