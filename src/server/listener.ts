import { createServer, type RequestListener, type Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { codeOf, DeltamarkError, messageOf } from '../core/errors.ts';

/** Longer than the 60 s for which common proxies reuse a connection, so that they never meet one being closed. */
const KEEP_ALIVE_MS = 65_000;
const UPLOAD_MS = 3_600_000;
/** A query may hold a collection's name and a key of the greatest length, percent-encoded. */
const HEADER_BYTES = 64 * 1024;

/** The service's socket. */
export class Listener {
  readonly #server: Server;

  constructor(answer: RequestListener) {
    const settings = { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: UPLOAD_MS, maxHeaderSize: HEADER_BYTES };
    this.#server = createServer(settings, answer);
    // The dispatcher says "continue" itself, so that a client learns of a refusal before it sends a large file.
    this.#server.on('checkContinue', answer);
  }

  /** Resolves to an address at which this machine reaches it, ending in a slash. */
  listen(host: string, port: number): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#server.on('error', (cause) => {
        const taken = codeOf(cause) === 'EADDRINUSE';
        const reason = taken ? 'another program has that port' : messageOf(cause);
        const hint = taken ? 'Choose another with --port.' : 'Check --host and --port.';
        reject(new DeltamarkError('USAGE', `Cannot listen on ${host}, port ${port}: ${reason}.`, { hint, cause }));
      });
      this.#server.listen(port, host, () => {
        const bound = this.#server.address() as AddressInfo;
        const name = ['0.0.0.0', '::'].includes(bound.address) ? '127.0.0.1' : bound.address;
        resolve(`http://${isIPv6(name) ? `[${name}]` : name}:${bound.port}/`);
      });
    });
  }

  /** Takes no new connection, and closes each of the others once it has had its answer. */
  async drain(): Promise<void> {
    this.#server.prependListener('request', (_, response) => response.setHeader('connection', 'close'));
    const sweep = setInterval(() => this.#server.closeIdleConnections(), 50);
    await new Promise((resolve) => this.#server.close(resolve));
    clearInterval(sweep);
  }

  cutOff(): void {
    this.#server.closeAllConnections();
  }
}
