export const FORMATS = ['delimited', 'fixed', 'xlsx', 'json', 'jsonl', 'xml'] as const;

export type Format = (typeof FORMATS)[number];

/** A field of a fixed-width record. `start` counts characters from 1. */
export interface FixedField {
  name: string;
  start: number;
  length: number;
}

/** How bytes become records. What is left out is detected. */
export interface Profile {
  /** `csv` and `tsv` stand for `delimited`, and `ndjson` for `jsonl`. */
  format?: Format | 'csv' | 'tsv' | 'ndjson' | undefined;
  /** Any name that iconv-lite knows. */
  encoding?: string | undefined;
  /** JSON and XML: the array or repeating element, slash-separated from the root. */
  records?: string | undefined;
  delimiter?: string | undefined;
  /** With `false` the columns are named `1`, `2`, ... */
  header?: boolean | undefined;
  sheet?: string | undefined;
  fields?: FixedField[] | undefined;
}
