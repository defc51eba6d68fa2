import type { ReadContext } from '../source.ts';
import type { ByteReader } from './byte-reader.ts';

/** An input whose bytes are ready to be read, as they are stored. */
export interface OpenInput {
  /** Never holds a password. */
  name: string;
  reader: ByteReader;
  size: number | undefined;
}

export type OpenContext = Pick<ReadContext, 'notice'>;
