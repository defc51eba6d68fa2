import { expect, test } from 'vitest';
import { readContent, readInputs, refusal } from './support.ts';

const MEGABYTE = 1024 * 1024;

/** An input that never ends, so that only a limit can stop its reader. */
function endless(head, repeated) {
  const chunk = Buffer.alloc(repeated.length * Math.ceil(MEGABYTE / repeated.length), repeated);
  const taken = { megabytes: 0 };
  async function* stream() {
    yield head;
    for (; ++taken.megabytes < 100; ) yield chunk;
  }
  return { stream: stream(), taken };
}

test.each([
  ['a CSV row', 'id,a\n1,', 'x', 'recordBytes'],
  ['a quoted cell', 'id,a\n1,"', 'x,y\n', 'recordBytes'],
  ['a header', 'id', ',x', 'recordBytes'],
  ['a JSON record', '[{"id":"', 'x', 'recordBytes'],
  ['a string beside the records', '{"note":"', 'x', 'recordBytes'],
  ['a JSON line', '{"id":1}\n{"id":"', 'x', 'recordBytes'],
  ['an XML record', '<all><r><id>1</id></r><r><id>2</id></r><r>', '<a>x</a>', 'recordBytes'],
  ['XML text', '<?xml version="1.0"?><all>', 'x', 'recordBytes'],
  ['an XML comment', '<?xml version="1.0"?><all><!--', '>', 'recordBytes'],
  ['a JSON record', '[{"id":', '[', 'nesting'],
  ['JSON around the records', '{"a":', '{"a":', 'nesting'],
  ['an XML record', '<all><r><id>1</id></r><r><id>2</id></r><r>', '<a>', 'nesting'],
  ['XML around the records', '<?xml version="1.0"?>', '<a>', 'nesting'],
])('%s without end (%j, then %j) meets the limit %s', async (_, head, repeated, limit) => {
  const { stream, taken } = endless(head, repeated);
  const error = await refusal(readInputs(stream, { key: ['id'], limits: { recordBytes: 2 * MEGABYTE } }));
  expect(error).toMatchObject({ code: 'LIMIT_EXCEEDED', details: { limit } });
  expect(taken.megabytes).toBeLessThan(12);
});

const nestedJson = (levels) => `{"id":${'['.repeat(levels - 1)}${']'.repeat(levels - 1)}}`;

test.each([
  ['nesting', 200, 'json', (levels) => `[${nestedJson(levels)}]`],
  ['nesting', 200, 'jsonl', nestedJson],
  ['nesting', 200, 'xml', (levels) => `<all>${'<r>'.repeat(levels)}${'</r>'.repeat(levels)}</all>`],
  [
    'columns',
    10_000,
    'csv',
    (count) => `${Array.from({ length: count }, (_, at) => `c${at}`)}\n${'1,'.repeat(count - 1)}1`,
  ],
  ['recordBytes', 16 * MEGABYTE, 'csv', (size) => `id\n${'x'.repeat(size)}\r\n`],
  ['recordBytes', 16 * MEGABYTE, 'jsonl', (size) => `{"a":"${'x'.repeat(size - 8)}"}\r\n`],
])('%s may be %i in %s, and no more', async (limit, most, format, write) => {
  const options = { format, ...(format === 'xml' && { records: 'all/r' }) };
  expect((await readContent(write(most), options)).records.length).toBe(1);
  const error = await refusal(readContent(write(most + 1), options));
  expect(error).toMatchObject({ code: 'LIMIT_EXCEEDED', details: { limit } });
});
