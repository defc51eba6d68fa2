import { fileURLToPath } from 'node:url';

const resolve = (path) => fileURLToPath(new URL(path, import.meta.url));

export const CACHE = resolve('../.cache/bench');
export const DELTAMARK = resolve('../dist/bin/deltamark.js');
export const DUCKDB = resolve('peers/duckdb.mjs');
export const SAXES = resolve('peers/saxes.mjs');
export const PROBE = resolve('probe.cjs');
export const WORKLOAD = resolve('workload');
