// The parts of Microsoft's TDS 7.4 that the stub speaks.

const COLLATION = Buffer.from([0x09, 0x04, 0xd0, 0x00, 0x34]);
const DAYS_BEFORE_1970 = 719_162;
const UNLIMITED = 0xffff;

/** An integer of `size` bytes, least significant first. */
function little(value, size) {
  const bits = BigInt.asUintN(size * 8, BigInt(value));
  return Buffer.from(bits.toString(16).padStart(size * 2, '0'), 'hex').reverse();
}

const join = (...parts) => Buffer.concat(parts.map((part) => (typeof part === 'number' ? Buffer.of(part) : part)));
const sized = (bytes, size) => join(little(bytes.length, size), bytes);
const text = (value, size = 1) => join(little(value.length, size), Buffer.from(value, 'utf16le'));
const days = (date) => little(Date.parse(date) / 86_400_000 + DAYS_BEFORE_1970, 3);
const ticks = (time) =>
  little(BigInt(Date.parse(`1970-01-01T${time.slice(0, 8)}Z`)) * 10_000n + BigInt(time.slice(9)), 5);
const dateTime = (value) => join(ticks(value.slice(11)), days(value.slice(0, 10)));

/** A type is its description, the size of its values' length, and how a value is written. */
const type = (info, encode, size = 1) => ({
  info,
  write: (value) => (value === null ? little(size === 1 ? 0 : UNLIMITED, size) : sized(encode(value), size)),
});

/** Decimals are given with all their places, and times with seven. */
export const types = {
  int: type(join(0x26, 4), (value) => little(value, 4)),
  bigint: type(join(0x26, 8), (value) => little(value, 8)),
  bit: type(join(0x68, 1), (value) => Buffer.of(Number(value))),
  real: type(join(0x6d, 4), (value) => Buffer.from(Float32Array.of(value).buffer)),
  float: type(join(0x6d, 8), (value) => Buffer.from(Float64Array.of(value).buffer)),
  money: type(join(0x6e, 8), (value) => {
    const bytes = little(value.replace('.', ''), 8);
    return join(bytes.subarray(4), bytes.subarray(0, 4));
  }),
  decimal: (scale) =>
    type(join(0x6a, 17, 38, scale), (value) => join(Number(value[0] !== '-'), little(value.replace(/[-.]/g, ''), 16))),
  date: type(join(0x28), days),
  time: type(join(0x29, 7), ticks),
  datetime2: type(join(0x2a, 7), dateTime),
  datetimeoffset: type(join(0x2b, 7), ([utc, minutes]) => join(dateTime(utc), little(minutes, 2))),
  varbinary: type(join(0xa5, little(8000, 2)), (value) => value, 2),
  nvarchar: type(join(0xe7, little(8000, 2), COLLATION), (value) => Buffer.from(value, 'utf16le'), 2),
};

/** Version, then "encryption is not supported". */
export const PRELOGIN_REPLY = Buffer.from('00000b00060100110001ff10000000000002', 'hex');

export const LOGIN_ACCEPTED = join(
  ...[0xe3, sized(join(7, sized(COLLATION, 1), 0), 2)],
  ...[0xad, sized(join(1, Buffer.from('74000004', 'hex'), text('stub'), 16, 0, 0, 0), 2)],
);

export const done = (failed = false) => join(0xfd, little(failed ? 2 : 0, 2), little(0, 10));

export function errorToken({ number, message, severity = 16 }) {
  return join(0xaa, sized(join(little(number, 4), 1, severity, text(message, 2), text(''), text(''), little(1, 4)), 2));
}

/** `columns` gives a type for each name, and each row is a list of values. */
export function resultTokens({ columns, rows }) {
  const listed = Object.entries(columns);
  return join(
    ...[0x81, little(listed.length, 2)],
    ...listed.map(([name, { info }]) => join(little(0, 4), little(1, 2), info, text(name))),
    ...rows.map((row) => join(0xd1, ...listed.map(([, { write }], i) => write(row[i])))),
    ...[0xff, little(0x11, 2), little(0, 2), little(rows.length, 8)],
  );
}

export function packet(body) {
  const header = Buffer.from([4, 1, 0, 0, 0, 0, 1, 0]);
  header.writeUInt16BE(body.length + 8, 2);
  return join(header, body);
}

export function readLogin(body) {
  const field = (at) => body.subarray(body.readUInt16LE(at)).subarray(0, body.readUInt16LE(at + 2) * 2);
  const password = Buffer.from(field(44).map((byte) => ((byte ^ 0xa5) << 4) | ((byte ^ 0xa5) >> 4)));
  const [user, database] = [40, 68].map((at) => field(at).toString('utf16le'));
  return { user, password: password.toString('utf16le'), database };
}

export const readBatch = (body) => ({ sql: body.toString('utf16le', body.readUInt32LE(0)), values: [] });

/** Reads a call of `sp_executesql`. */
export function readCall(body) {
  let at = body.readUInt32LE(0) + 6;
  const take = (length) => {
    at += length;
    return body.subarray(at - length, at);
  };
  const number = (size) => take(size).readUIntLE(0, size);

  function variable(id) {
    const limit = number(2);
    if (id !== 0xa5) take(COLLATION.length);
    if (limit !== UNLIMITED) {
      const length = number(2);
      return length === UNLIMITED ? null : take(length);
    }
    take(8);
    const chunks = [];
    for (let length = number(4); length > 0; length = number(4)) chunks.push(take(length));
    return Buffer.concat(chunks);
  }

  function value(id) {
    if (id === 0xa5) return variable(id);
    if (id === 0xa7 || id === 0xe7) return variable(id)?.toString(id === 0xe7 ? 'utf16le' : 'latin1') ?? null;
    take(1);
    const bytes = take(number(1));
    if (id === 0x68) return bytes[0] === 1;
    if (id === 0x6d) return bytes.readDoubleLE();
    return bytes.length === 8 ? bytes.readBigInt64LE() : bytes.readInt32LE();
  }

  const parameters = [];
  while (at < body.length) {
    take(number(1) * 2 + 1);
    parameters.push(value(number(1)));
  }
  const [sql, declarations, ...values] = parameters;
  return { sql, declarations, values };
}
