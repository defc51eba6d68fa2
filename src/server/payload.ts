import { read } from 'node:fs';
import { promisify } from 'node:util';

/** The whole of a request's body or file, in a form that can be handed to another thread. */
export type Payload = { name: string; size: number } & ({ bytes: Uint8Array } | { fd: number });

const CHUNK_BYTES = 1024 * 1024;
const readAt = promisify(read);

/** May be called any number of times. */
export async function* chunksOf(payload: Payload): AsyncGenerator<Buffer> {
  if ('bytes' in payload) {
    yield Buffer.from(payload.bytes.buffer, payload.bytes.byteOffset, payload.size);
    return;
  }
  for (let position = 0; position < payload.size; ) {
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, payload.size - position));
    const { bytesRead } = await readAt(payload.fd, chunk, 0, chunk.length, position);
    if (bytesRead === 0) throw new Error(`The spooled upload ends at byte ${position} of ${payload.size}.`);
    position += bytesRead;
    yield chunk.subarray(0, bytesRead);
  }
}
