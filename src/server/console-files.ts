import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { codeOf } from '../core/errors.ts';

const ROOT = new URL('../console/', import.meta.url);

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

export interface ConsoleFile {
  bytes: Uint8Array<ArrayBuffer>;
  headers: Record<string, string>;
}

/** The built console by URL path, read once so that no request names a file. Empty if it was not built. */
export async function loadConsole(): Promise<Map<string, ConsoleFile>> {
  const files = new Map<string, ConsoleFile>();
  const load = async (path: string, name: string, caching: string): Promise<void> => {
    const headers = { 'content-type': TYPES[extname(name)] ?? 'application/octet-stream', 'cache-control': caching };
    files.set(path, { bytes: await readFile(new URL(name, ROOT)), headers });
  };
  try {
    await load('/', 'index.html', 'no-cache');
    for (const name of await readdir(new URL('assets/', ROOT))) {
      await load(`/assets/${name}`, `assets/${name}`, 'public, max-age=31536000, immutable');
    }
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
  }
  return files;
}
