import { fstatSync } from 'node:fs';
import type { Writable } from 'node:stream';
import { descriptorDestination } from './descriptor.ts';
import { type Destination, writeFailure } from './destination.ts';

/** Writes to a pipe or a terminal. A chunk has arrived once the operating system has taken it. */
export function streamDestination(stream: Writable, place: string): Destination {
  let writing: Promise<void> = Promise.resolve();
  let failure: unknown;

  async function settle(): Promise<void> {
    await writing;
    if (failure) throw failure;
  }

  return {
    async write(chunk) {
      await settle();
      if (chunk.length === 0) return;
      writing = new Promise((resolve) => {
        stream.write(chunk, (cause) => {
          if (cause) failure = writeFailure(place, cause);
          resolve();
        });
      });
    },
    finish: settle,
    abandon: async () => {},
  };
}

export function standardOutput(): Destination {
  const stats = fstatSync(1);
  const isStream = process.stdout.isTTY || stats.isFIFO() || stats.isSocket();
  // For a file, Node's own stream neither notices a short write nor flushes.
  return isStream ? streamDestination(process.stdout, 'standard output') : descriptorDestination(1, 'standard output');
}
