import { pageOf, serve } from './server.mjs';

/**
 * A REST API that keeps any resource in memory: POST and GET on `/NAME`; GET, PUT, PATCH and DELETE on `/NAME/ID`.
 * It never merges two creates by itself, so a client's duplicates show. Options, beside those of `serve`:
 *
 * - `token`: the bearer token that it wants.
 * - `idempotency`: whether it honours `Idempotency-Key`.
 * - `validate(record)`: a reason to refuse the record, or nothing.
 */
export async function startRestApi({ token, idempotency = false, validate, ...troubles } = {}) {
  const resources = new Map();
  const replies = new Map();
  let lastId = 0;

  function records(name) {
    if (!resources.has(name)) resources.set(name, new Map());
    return resources.get(name);
  }

  function store(name, record, status) {
    const reason = validate?.(record);
    if (reason) return problem(422, reason);
    const stored = { ...record, id: record.id ?? ++lastId };
    records(name).set(String(stored.id), stored);
    return { status, body: stored };
  }

  function route({ method, url, path, body }) {
    const [name, id, ...rest] = path.slice(1).split('/').map(decodeURIComponent);
    if (!name || rest.length > 0) return problem(404, 'No such path.');
    const takesBody = method === 'POST' || method === 'PUT' || method === 'PATCH';
    if (takesBody && body?.constructor !== Object) return problem(400, 'The body must be a JSON object.');
    if (id === undefined) {
      if (method === 'POST') return store(name, { ...body, id: undefined }, 201);
      return method === 'GET' ? list([...records(name).values()], url) : problem(405, 'Use GET or POST.');
    }
    const record = records(name).get(id);
    if (!record) return problem(404, 'No such record.');
    if (method === 'GET') return { status: 200, body: record };
    if (method === 'PUT') return store(name, { ...body, id: record.id }, 200);
    if (method === 'PATCH') return store(name, { ...record, ...body, id: record.id }, 200);
    if (method !== 'DELETE') return problem(405, 'Use GET, PUT, PATCH or DELETE.');
    records(name).delete(id);
    return { status: 204 };
  }

  function handle(call) {
    if (token !== undefined && call.headers.authorization !== `Bearer ${token}`) return problem(401, 'Wrong token.');
    const key = idempotency && call.method !== 'GET' ? call.headers['idempotency-key'] : undefined;
    if (key === undefined) return route(call);
    const request = `${call.method} ${call.path} ${call.text}`;
    const first = replies.get(key);
    if (first) return first.request === request ? first.reply : problem(422, 'That key was used for another request.');
    const reply = route(call);
    if (reply.status < 300) replies.set(key, { request, reply });
    return reply;
  }

  return Object.assign(await serve(handle, troubles), { records });
}

function list(records, url) {
  const filters = [...url.searchParams].filter(([name]) => name !== 'page' && name !== 'per_page');
  const found = records.filter((record) => filters.every(([name, value]) => String(record[name]) === value));
  return pageOf(found, url, 100) ?? problem(400, 'page starts at 1, and per_page is 100 at most.');
}

function problem(status, message) {
  return { status, body: { message } };
}
