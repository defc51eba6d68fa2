// Usage: node http-loop.mjs FILE URL CONCURRENCY. Posts each line of FILE, and keeps nothing.
import { readFileSync } from 'node:fs';
import { request } from 'undici';

const [file, url, concurrency] = process.argv.slice(2);
const lines = readFileSync(file, 'utf8').trimEnd().split('\n').values();

async function work() {
  for (const line of lines) {
    const { id, name, email } = JSON.parse(line);
    const headers = { 'content-type': 'application/json' };
    const reply = await request(url, { method: 'POST', headers, body: JSON.stringify({ ref: id, name, email }) });
    await reply.body.json();
    if (reply.statusCode !== 201) throw new Error(`The API answered ${reply.statusCode}.`);
  }
}

await Promise.all(Array.from({ length: Number(concurrency) }, work));
