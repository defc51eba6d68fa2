/** Bounds on what an input may hold. Past one, the input is refused at once. */
export interface Limits {
  keyBytes: number;
  recordBytes: number;
  columns: number;
  nesting: number;
}

export const DEFAULT_LIMITS: Readonly<Limits> = {
  keyBytes: 8 * 1024,
  recordBytes: 16 * 1024 * 1024,
  columns: 10_000,
  nesting: 200,
};

/** The most that `recordBytes` can be raised to: a stored change holds two records and has a 27-bit length. */
export const MAX_RECORD_BYTES = 60 * 1024 * 1024;

export const MAX_COLLECTION_NAME = 986;
