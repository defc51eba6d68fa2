// A shape is one way to write customers: `head`, then `record(customer, day)` for each with `between`, then `tail`.
import { COLUMNS } from './customers.mjs';

const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
const cell = (value) => (/[",\n]/.test(value) ? quoted(value) : value);
const cells = (customer, columns) => columns.map((name) => cell(customer[name])).join(',');

const LINES = { columns: COLUMNS, key: ['id'], ignore: [], head: '', between: '\n', tail: '\n' };

function delimited(name, columns, more = {}) {
  const record = (customer) => cells(customer, columns);
  return { ...LINES, name, extension: 'csv', columns, head: `${columns.join(',')}\n`, record, ...more };
}

export const CSV = delimited('plain', COLUMNS);

export const REORDERED = delimited('reordered', COLUMNS.toReversed());

/** Ends in a column that differs in every row, every day. */
export const STAMPED = delimited('stamped', [...COLUMNS, 'exported_at'], {
  ignore: ['exported_at'],
  record: (customer, day) =>
    `${cells(customer, COLUMNS)},${new Date(Date.UTC(2026, 0, day) + customer.id).toISOString()}`,
});

const UNKEYED = COLUMNS.slice(1);

/** Has the key last, in two quoted columns of which neither is unique. */
export const COMPOSITE = delimited('composite', [...UNKEYED, 'branch', 'account'], {
  key: ['branch', 'account'],
  record: (customer) => `${cells(customer, UNKEYED)},"North, ${customer.id % 50}","A-${Math.floor(customer.id / 50)}"`,
});

export const JSON_LINES = {
  ...LINES,
  name: 'lines',
  extension: 'jsonl',
  record: (customer) => JSON.stringify(customer),
};

export const JSON_ARRAY = {
  ...JSON_LINES,
  name: 'array',
  extension: 'json',
  head: '[\n',
  between: ',\n',
  tail: '\n]\n',
};

export const XML = {
  ...LINES,
  name: 'elements',
  extension: 'xml',
  head: '<?xml version="1.0" encoding="UTF-8"?>\n<customers>\n',
  tail: '\n</customers>\n',
  record: (customer) =>
    `  <customer>${COLUMNS.map((name) => `<${name}>${customer[name]}</${name}>`).join('')}</customer>`,
};

const WIDTHS = [9, 8, 9, 35, 16, 20, 9, 3, 7, 10, 25, 36];

export const FIXED = {
  ...LINES,
  name: 'fixed',
  extension: 'txt',
  record: (customer) =>
    COLUMNS.map((name, index) => String(customer[name]).replace('\n', ' ').padEnd(WIDTHS[index])).join(''),
  profile: {
    format: 'fixed',
    fields: COLUMNS.map((name, index) => ({
      name,
      start: WIDTHS.slice(0, index).reduce((sum, width) => sum + width, 1),
      length: WIDTHS[index],
    })),
  },
};
