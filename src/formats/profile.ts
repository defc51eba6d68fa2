import type { TableOptions } from './table/options.ts';

export const FORMATS = ['delimited', 'fixed', 'xlsx', 'json', 'jsonl', 'xml'] as const;

export type Format = (typeof FORMATS)[number];

/** How bytes become records. What is left out is detected. */
export interface Profile extends TableOptions {
  /** `csv` and `tsv` stand for `delimited`, and `ndjson` for `jsonl`. */
  format?: Format | 'csv' | 'tsv' | 'ndjson' | undefined;
  /** Any name that iconv-lite knows. */
  encoding?: string | undefined;
  /** JSON and XML: the array or repeating element, slash-separated from the root. */
  records?: string | undefined;
}
