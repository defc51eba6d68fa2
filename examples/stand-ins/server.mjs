import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Serves `handle(call) => { status, body?, headers? }` on loopback, with the troubles of a real API:
 *
 * - `latencyMs`: the time that each call takes.
 * - `rateLimit: { requests, windowMs }`: calls past it are answered 429, with Retry-After.
 * - `failShare`: the share of calls answered 500 or 503. Half of the 500s come after the work was done.
 * - `dropShare`: the share of calls whose connection is cut after the work was done.
 *
 * The result's `intercept` may be set to `(call, apply) => reply`. It can answer by itself, call `apply()` to do the
 * work, and return `'drop'` to cut the connection. If it returns nothing, the call goes on as usual.
 */
export async function serve(handle, { port = 0, latencyMs = 0, rateLimit, failShare = 0, dropShare = 0, seed = 1 }) {
  const random = seeded(seed);
  const quota = rateLimit && windowed(rateLimit);
  const api = { url: '', calls: [], faults: { limited: 0, failed: 0, dropped: 0 }, intercept: undefined, close };

  async function answer(call) {
    const { refusal, headers } = quota?.() ?? {};
    if (refusal) {
      api.faults.limited++;
      return refusal;
    }
    if (latencyMs > 0) await sleep(latencyMs);
    const intercepted = await api.intercept?.(call, () => handle(call));
    if (intercepted) return intercepted;
    const luck = random();
    if (luck < failShare) {
      api.faults.failed++;
      if (luck < failShare / 4) handle(call);
      return { status: luck < failShare / 2 ? 500 : 503, body: { message: 'Something went wrong.' } };
    }
    const reply = handle(call);
    if (luck >= failShare + dropShare) return { ...reply, headers: { ...headers, ...reply.headers } };
    api.faults.dropped++;
    return 'drop';
  }

  const server = createServer(async (request, response) => {
    const call = await readCall(request, api.url);
    if (!call) return;
    api.calls.push(call);
    const reply = await answer(call);
    if (reply === 'drop') return void request.socket.destroy();
    const text = reply.text ?? (reply.body === undefined ? undefined : JSON.stringify(reply.body));
    response.writeHead(reply.status, { ...(text && { 'content-type': 'application/json' }), ...reply.headers });
    response.end(text);
  });

  async function close() {
    if (!server.listening) return;
    server.close().closeAllConnections();
    await once(server, 'close');
  }

  await once(server.listen(port, '127.0.0.1'), 'listening');
  api.url = `http://127.0.0.1:${server.address().port}`;
  return api;
}

/** Undefined if the client left before it had sent everything. */
async function readCall(request, base) {
  const chunks = [];
  try {
    for await (const chunk of request) chunks.push(chunk);
  } catch {
    return undefined;
  }
  const url = new URL(base + request.url);
  const text = Buffer.concat(chunks).toString();
  const call = { method: request.method, url, path: url.pathname, headers: request.headers, text, body: undefined };
  try {
    if (/^application\/json\b/.test(request.headers['content-type'])) call.body = JSON.parse(text);
  } catch {
    // The handler refuses a write without a body.
  }
  return call;
}

function windowed({ requests, windowMs }) {
  let endsAt = 0;
  let used = 0;
  return () => {
    if (Date.now() >= endsAt) [endsAt, used] = [Date.now() + windowMs, 0];
    const headers = { 'x-ratelimit-total': requests, 'x-ratelimit-remaining': Math.max(0, requests - ++used) };
    if (used <= requests) return { headers };
    return {
      refusal: { status: 429, headers: { ...headers, 'retry-after': Math.ceil((endsAt - Date.now()) / 1000) } },
    };
  };
}

/** Numbers from 0 up to 1, the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** The page that the query asks for, with a Link header if another follows. Undefined if the query is not valid. */
export function pageOf(records, url, defaultSize) {
  const page = Number(url.searchParams.get('page') ?? 1);
  const size = Number(url.searchParams.get('per_page') ?? defaultSize);
  if (!Number.isInteger(page) || !Number.isInteger(size) || page < 1 || size < 1 || size > 100) return undefined;
  const next = new URL(url);
  next.searchParams.set('page', page + 1);
  const headers = page * size < records.length ? { link: `<${next}>; rel="next"` } : {};
  return { status: 200, body: records.slice((page - 1) * size, page * size), headers };
}
