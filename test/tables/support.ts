import { DEFAULT_LIMITS } from '../../src/core/limits.ts';
import { readDelimited } from '../../src/formats/delimited/read.ts';
import { streamReader } from '../../src/formats/input/byte-reader.ts';
import { InputWindow } from '../../src/formats/input/window.ts';

export async function windowOn(content, pieceBytes = undefined) {
  const input = new InputWindow('t', streamReader([content], pieceBytes));
  await input.fill(1);
  return input;
}

/** Reads a table to its end, and gives everything that a reader tells its caller. */
export async function readTable(
  content,
  { reader = readDelimited, key = [], limits = {}, pieceBytes, ...profile } = {},
) {
  const result = { records: [], lines: [], notices: [], malformed: [] };
  const context = {
    key,
    limits: { ...DEFAULT_LIMITS, ...limits },
    notice: (notice) => result.notices.push(notice),
    progress: () => {},
    detected: (settings) => Object.assign(result, { settings }),
  };
  for await (const { codec, bytes, count, spans, lines } of reader(
    await windowOn(content, pieceBytes),
    profile,
    context,
  )) {
    result.columns = codec.columns;
    result.layout = codec.layout;
    for (let row = 0; row < count; row++) {
      try {
        result.records.push(codec.parse(bytes, spans[2 * row], spans[2 * row + 1]));
        result.lines.push(lines[row]);
      } catch (error) {
        if (!error.salvaged) throw error;
        result.malformed.push({ line: lines[row], reason: error.message, salvaged: error.salvaged });
      }
    }
  }
  result.codes = result.notices.map((notice) => notice.code);
  return result;
}
