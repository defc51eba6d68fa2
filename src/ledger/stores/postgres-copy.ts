import type { FieldDef, PoolClient, Submittable } from 'pg';

// The driver reads rows only as text, where a byte takes two digits and decoding them costs more than all else in loading
// a baseline. COPY has a binary form, and the driver hands its rows on untouched.

/** The signature, flags and length of an extension that is empty. They lead the first row. */
const HEADER_BYTES = 19;
const END_OF_ROWS = -1;
const NULL_LENGTH = -1;

/** PostgreSQL's numbers for them. */
export const TYPES = { bytea: 17, bigint: 20, text: 25, numeric: 1700 } as const;

const READERS = new Map<number, (bytes: Buffer) => Buffer | number | string>([
  // A copy, since the driver uses its buffer again.
  [TYPES.bytea, (bytes) => Buffer.from(bytes)],
  [TYPES.bigint, (bytes) => Number(bytes.readBigInt64BE())],
  [TYPES.text, (bytes) => bytes.toString()],
]);

interface Copy extends Submittable, Record<`handle${string}`, unknown> {
  /** The driver wraps it, to stop the timer of a `query_timeout`. */
  callback(error?: Error): void;
}

/** Runs a query that has no parameters, and whose `fields` are of type bigint, bytea or text. */
export function copyRows<Row>(client: PoolClient, query: string, fields: readonly FieldDef[]): Promise<Row[]> {
  const other = fields.find(({ dataTypeID }) => !READERS.has(dataTypeID));
  if (other) throw new TypeError(`The column ${other.name} has a type that cannot be read in bulk.`);
  const rows: Row[] = [];
  // The server sends each row as a message of its own.
  function handleCopyData({ chunk }: { chunk: Buffer }): void {
    const message = rows.length === 0 ? chunk.subarray(HEADER_BYTES) : chunk;
    if (message.readInt16BE() !== END_OF_ROWS) rows.push(rowOf(message, fields) as Row);
  }
  return new Promise((resolve, reject) => {
    const copy: Copy = {
      submit: (connection) => connection.query(`COPY (${query}) TO STDOUT (FORMAT binary)`),
      handleCopyData,
      handleCommandComplete() {},
      handleError: (error: Error) => copy.callback(error),
      handleReadyForQuery: () => copy.callback(),
      callback: (error) => (error ? reject(error) : resolve(rows)),
    };
    client.query(copy);
  });
}

function rowOf(message: Buffer, fields: readonly FieldDef[]): Record<string, unknown> {
  const row: Record<string, unknown> = {};
  let at = 2;
  for (const { name, dataTypeID } of fields) {
    const length = message.readInt32BE(at);
    const bytes = message.subarray(at + 4, at + 4 + Math.max(0, length));
    at += 4 + bytes.length;
    row[name] = length === NULL_LENGTH ? null : READERS.get(dataTypeID)!(bytes);
  }
  return row;
}
