import { z } from 'zod';

const position = z.int().min(1);
const name = z.string().min(1);
const span = { start: position, length: position };
const fixedField = z.strictObject({ name, ...span });

const recordType = z.strictObject({
  code: z.string({ error: 'expected text; in YAML, put a code such as "01" in quotes' }),
  role: z.enum(['header', 'detail', 'trailer']).optional(),
  group: name.optional(),
  fields: z.union([z.array(fixedField), z.array(name)], { error: 'expected names, or a name, start and length for each' }).optional(),
  count: z.strictObject({ field: name, of: z.enum(['details', 'records', 'lines']).optional() }).optional(),
});

/** Checks `TableOptions`, as a part of the profile's schema. */
export const tableShape = {
  delimiter: name.optional().describe('One character, or comma, semicolon, tab, bar or space.'),
  quotes: z.boolean().optional().describe('false makes a double quote ordinary text.'),
  spaced: z.boolean().optional().describe('Whether spaces after a delimiter are padding.'),
  header: z.boolean().optional().describe('Whether the table starts with the names of its columns.'),
  startLine: position.optional().describe('The line, or sheet row, on which the table starts.'),
  totalsRow: z.boolean().optional().describe('Whether the last row holds totals and is no record.'),
  sheet: z.union([name, position]).optional().describe("A sheet's name, or its position from 1."),
  fields: z.array(fixedField).min(1).optional().describe('The fields of a fixed-width file, counted from 1.'),
  positions: z.enum(['characters', 'bytes']).optional().describe('What the positions of a fixed-width file count.'),
  recordLength: position.optional().describe('The length of each record in a fixed-width file without line ends.'),
  typeField: z
    .union([z.strictObject(span), position], { error: "expected a start and length, or a cell's number" })
    .optional()
    .describe('Where a line of a multi-record file shows its type.'),
  recordTypes: z.array(recordType).min(1).optional().describe('The kinds of line in a multi-record file.'),
  scattered: z.boolean().optional().describe('Whether the lines of one record may stand apart.'),
};
