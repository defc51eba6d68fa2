import { DeltamarkError } from '../../core/errors.ts';

const taken = new WeakSet<object>();

/** Refuses a stream or generator that was read before: a second reading would look like an empty extract. */
export function takeOnce(stream: object, name: string): void {
  if (taken.has(stream) || ('readableEnded' in stream && stream.readableEnded === true)) {
    throw new DeltamarkError('USAGE', `A stream can be read once, and ${name} had been read already.`, {
      hint: 'Open it anew, or keep its content in a file or an array.',
    });
  }
  taken.add(stream);
}

/** Whether iterating uses this up: an iterator, a Node stream or a web stream. */
export function isOneShot(iterable: object): boolean {
  return 'next' in iterable || 'pipe' in iterable || 'getReader' in iterable;
}
