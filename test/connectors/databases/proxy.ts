import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

interface Fault {
  request?: string;
  reply?: string;
  stalls?: boolean;
}

/** Stands between a connector and a server on loopback, and breaks the connection where a test says. */
export async function startProxy(serverUrl) {
  const url = new URL(serverUrl);
  const serverPort = Number(url.port);
  const sockets = new Set();
  const requests = [];
  let fault: Fault | undefined;

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: serverPort, host: '127.0.0.1', noDelay: true });
    const cut = () => {
      client.destroy();
      upstream.destroy();
    };
    for (const socket of [client, upstream]) sockets.add(socket.on('error', cut).on('close', cut));
    let active: Fault | undefined;
    client.on('data', (bytes) => {
      requests.push(bytes);
      if (fault?.request !== undefined && bytes.includes(fault.request)) [active, fault] = [fault, undefined];
      upstream.write(bytes);
    });
    upstream.on('data', (bytes) => {
      if (fault?.reply !== undefined && bytes.includes(fault.reply)) [active, fault] = [fault, undefined];
      if (!active) client.write(bytes);
      else if (!active.stalls) cut();
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  url.port = String(server.address().port);

  const cutAll = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    cutAll();
  });
  return {
    url: url.href,
    cutAll,
    /** The next request that holds `text` reaches the server, and the connection breaks before the reply. */
    dropReplyTo(text) {
      fault = { request: text };
    },
    /** The same, but the connection stays open and silent. */
    withholdReplyTo(text) {
      fault = { request: text, stalls: true };
    },
    /** The connection breaks when the server is about to send `text`. */
    cutBefore(text) {
      fault = { reply: text };
    },
    timesSent: (text) => requests.filter((bytes) => bytes.includes(text)).length,
  };
}
