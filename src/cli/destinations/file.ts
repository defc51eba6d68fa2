import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  fchmodSync,
  fstatSync,
  mkdirSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { quote } from '../../core/text.ts';
import { descriptorDestination, flush } from './descriptor.ts';
import { type Chunk, type Destination, writeFailure } from './destination.ts';
import { standardOutput, streamDestination } from './stream.ts';

const PATH_IN_MESSAGES = 300;

/**
 * A file that appears whole or not at all: it is written under a temporary name, flushed and renamed.
 * `-` is standard output. A device or a named pipe is written to directly. A name that ends in `.gz` is compressed.
 */
export function fileDestination(path: string): Destination {
  if (path === '-') return standardOutput();
  return /\.gz$/i.test(path) ? compressed(plainFile(path)) : plainFile(path);
}

/** Each chunk becomes a gzip member of its own; readers take a series of members as one stream. */
function compressed(file: Destination): Destination {
  let isEmpty = true;
  const write = async (chunk: Chunk): Promise<void> => {
    isEmpty = false;
    const { gzip } = await import('node:zlib');
    await file.write(await promisify(gzip)(chunk));
  };
  return {
    write,
    async finish() {
      if (isEmpty) await write('');
      await file.finish();
    },
    abandon: file.abandon,
  };
}

function plainFile(path: string): Destination {
  const place = quote(path, PATH_IN_MESSAGES);
  try {
    const existing = statSync(path, { throwIfNoEntry: false });
    if (!existing) return replacement(path, place);
    // Such as /dev/stdout. Replacing the file that it leads to would cut off whoever else writes there.
    if (isSameFile(existing, fstatSync(1))) return standardOutput();
    if (isSameFile(existing, fstatSync(2))) return streamDestination(process.stderr, place);
    if (!existing.isFile()) return descriptorDestination(openSync(path, 'w'), place);
    return replacement(realpathSync(path), place, existing.mode);
  } catch (cause) {
    throw writeFailure(place, cause);
  }
}

function replacement(path: string, place: string, mode?: number): Destination {
  const temporary = join(dirname(path), `.deltamark-${Math.random().toString(36).slice(2)}.tmp`);
  const descriptor = openSync(temporary, 'wx', mode);
  const content = descriptorDestination(descriptor, place);
  let isOpen = true;
  const close = (): void => {
    if (!isOpen) return;
    isOpen = false;
    closeSync(descriptor);
  };
  return {
    write: content.write,
    async finish() {
      await content.finish();
      try {
        if (mode !== undefined && fstatSync(descriptor).mode !== mode) fchmodSync(descriptor, mode);
        close();
        renameSync(temporary, path);
        await flushFolder(dirname(path));
      } catch (cause) {
        throw writeFailure(place, cause);
      }
    },
    async abandon() {
      await content.abandon();
      try {
        close();
        rmSync(temporary, { force: true });
      } catch {
        // The failure that led here is the one to report.
      }
    },
  };
}

/** Makes the folder and its missing parents, durably. */
export async function makeFolder(path: string): Promise<void> {
  try {
    const topmost = mkdirSync(resolve(path), { recursive: true });
    if (topmost === undefined) return;
    for (let made = resolve(path); made.length >= topmost.length; made = dirname(made))
      await flushFolder(dirname(made));
  } catch (cause) {
    throw writeFailure(quote(path, PATH_IN_MESSAGES), cause);
  }
}

async function flushFolder(path: string): Promise<void> {
  // Windows cannot open a folder.
  if (process.platform === 'win32') return;
  const descriptor = openSync(path, 'r');
  try {
    await flush(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Refuses a place that cannot be written to, before any work is spent on it. A folder's parents may be missing. */
export function checkWritable(path: string, kind: 'file' | 'folder'): void {
  if (path === '-' && kind === 'file') return;
  try {
    const existing = statSync(path, { throwIfNoEntry: false });
    if (existing && existing.isDirectory() !== (kind === 'folder'))
      throw { code: kind === 'file' ? 'EISDIR' : 'ENOTDIR' };
    let nearest = existing ? path : dirname(resolve(path));
    while (kind === 'folder' && !existsSync(nearest)) nearest = dirname(nearest);
    accessSync(nearest, constants.W_OK);
  } catch (cause) {
    throw writeFailure(quote(path, PATH_IN_MESSAGES), cause);
  }
}

export function isSameFile(one: Stats, other: Stats): boolean {
  return one.dev === other.dev && one.ino === other.ino && one.ino !== 0;
}
