import type * as Tedious from 'tedious';

/** Told to encrypt, the driver still logs in over plain text if the server says that it cannot. This one does not. */
export function createConnection(tedious: typeof Tedious, config: Tedious.ConnectionConfiguration): Tedious.Connection {
  if (config.options?.encrypt !== true) return new tedious.Connection(config);
  class EncryptedConnection extends tedious.Connection {
    override sendLogin7Packet(): void {
      if (!this.messageIo.tlsNegotiationComplete) {
        throw new Error('the server offers no encryption. To go without, add encrypt=false to the URL.');
      }
      super.sendLogin7Packet();
    }
  }
  return new EncryptedConnection(config);
}
