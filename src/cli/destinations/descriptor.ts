import { fdatasync, fstatSync, fsync, write } from 'node:fs';
import { promisify } from 'node:util';
import { codeOf } from '../../core/errors.ts';
import { type Chunk, type Destination, writeFailure } from './destination.ts';

/** Flushing as the file grows leaves little for the last flush, which the commit waits for. */
const FLUSH_EVERY_BYTES = 16 * 1024 * 1024;

const writeSome = promisify(write);

/** Writes to an open descriptor, one chunk while the next is being made. Leaves the descriptor open. */
export function descriptorDestination(descriptor: number, place: string): Destination {
  const isFile = fstatSync(descriptor).isFile();
  let writing: Promise<void> = Promise.resolve();
  let flushing: Promise<void> = Promise.resolve();
  let failure: unknown;
  let unflushed = 0;

  const remember = (cause: unknown): void => {
    failure ??= writeFailure(place, cause);
  };

  async function writeWhole(chunk: Chunk): Promise<void> {
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    for (let done = 0; done < bytes.length; ) done += (await writeSome(descriptor, bytes, done)).bytesWritten;
    unflushed += bytes.length;
    if (!isFile || unflushed < FLUSH_EVERY_BYTES) return;
    unflushed = 0;
    flushing = flushing.then(() => flush(descriptor, fdatasync)).catch(remember);
  }

  async function settle(): Promise<void> {
    await writing;
    await flushing;
  }

  return {
    async write(chunk) {
      await writing;
      if (failure) throw failure;
      writing = writeWhole(chunk).catch(remember);
    },
    async finish() {
      await settle();
      if (isFile && !failure) await flush(descriptor).catch(remember);
      if (failure) throw failure;
    },
    abandon: settle,
  };
}

/** Waits until the disk has a file or a folder, where its file system offers that. */
export async function flush(descriptor: number, call: typeof fsync = fsync): Promise<void> {
  try {
    await promisify(call)(descriptor);
  } catch (error) {
    if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error;
  }
}
