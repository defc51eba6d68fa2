import { codeOf, DeltamarkError, messageOf } from '../../core/errors.ts';

export type Chunk = Uint8Array | string;

/** Somewhere that output goes. Failures are `OUTPUT_FAILED` errors. */
export interface Destination {
  /** May resolve while the chunk is still being written, so its bytes must stay as they are. */
  write(chunk: Chunk): Promise<void>;
  /** Resolves once everything has arrived, as safely as this kind of destination can tell. */
  finish(): Promise<void>;
  /** Gives up, and takes back what can be taken back. Never rejects. */
  abandon(): Promise<void>;
}

/** Writes all the chunks and finishes, or abandons the destination and rejects. */
export function pour(
  chunks: AsyncIterable<Chunk> | Iterable<Chunk>,
  destination: Destination,
  signal?: AbortSignal,
): Promise<void> {
  return fill([destination], signal, async () => {
    for await (const chunk of chunks) await unlessAborted(destination.write(chunk), signal);
  });
}

/** Finishes the destinations once `write` has filled them, or abandons them and rejects. */
export async function fill(
  destinations: readonly Destination[],
  signal: AbortSignal | undefined,
  write: () => Promise<void>,
): Promise<void> {
  try {
    await write();
    signal?.throwIfAborted();
    await unlessAborted(Promise.all(destinations.map((destination) => destination.finish())), signal);
  } catch (error) {
    await Promise.all(destinations.map((destination) => destination.abandon()));
    throw error;
  }
}

/** Stops waiting on an interrupt, as a reader that has stalled would never let the work end. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

const FULL: readonly [string, string] = ['there is no space left', 'Make room, or write somewhere else.'];
const DENIED: readonly [string, string] = ['permission is denied', 'Write somewhere that you may.'];
const CLOSED: readonly [string, string] = [
  'its reader has closed it',
  'Use a reader that takes everything. To look at a part, use --dry-run.',
];

const TROUBLES: Readonly<Record<string, readonly [cause: string, hint: string]>> = {
  ENOSPC: FULL,
  EDQUOT: FULL,
  EFBIG: FULL,
  EACCES: DENIED,
  EPERM: DENIED,
  EROFS: DENIED,
  EPIPE: CLOSED,
  ECONNRESET: CLOSED,
  ENOENT: ['its folder does not exist', 'Make the folder, or check the spelling.'],
  ENOTDIR: ['a file stands where a folder should', 'Check the path.'],
  EISDIR: ['it is a folder', 'Name a file.'],
};

export function writeFailure(place: string, cause: unknown): DeltamarkError {
  const [reason, hint] = TROUBLES[codeOf(cause) ?? ''] ?? [messageOf(cause), 'Check the place, and run it again.'];
  return new DeltamarkError('OUTPUT_FAILED', `Could not write to ${place}: ${reason}.`, { hint, cause });
}

/** Whether the error says that a reader left early, as `head` does. */
export function isClosedPipe(error: unknown): boolean {
  return error instanceof DeltamarkError && TROUBLES[codeOf(error.cause) ?? ''] === CLOSED;
}
