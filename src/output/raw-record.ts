import type { ModelledRecord } from '../core/value.ts';
import type { RawRecord } from '../formats/source.ts';

export function parseRaw({ codec, bytes, start, end }: RawRecord): ModelledRecord {
  return { fields: codec.parse(bytes, start, end), model: codec.model };
}
