// Plays a colleague who works in the CRM by hand: renames one customer, deletes another and adds a third.
const customers = `${process.env.CRM_URL ?? 'http://127.0.0.1:8787'}/customers`;

async function call(method, path, body) {
  const headers = { authorization: 'Bearer test', 'content-type': 'application/json' };
  const reply = await fetch(customers + path, { method, headers, body: body && JSON.stringify(body) });
  if (!reply.ok) throw new Error(`${method} ${customers}${path} was answered ${reply.status}.`);
  return method === 'GET' ? reply.json() : undefined;
}

const idOf = async (number) => (await call('GET', `?number=${number}`))[0].id;

await call('PATCH', `/${await idOf(1001)}`, { name: 'Alder & Sons' });
await call('DELETE', `/${await idOf(1002)}`);
await call('POST', '', { name: 'Test, please ignore' });
