import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { createServer as createRawServer } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { readInputs, refusal } from '../../formats/support.ts';
import { workspace } from '../../support/command.ts';
import { makeCertificate } from '../servers/certificate.mjs';
import { CUTS, EXTRACT, expectCut, expectWhole, isolateEnvironment, listen, relay } from './support.ts';

isolateEnvironment();

const urlAt = (port, login = '') => `http://${login}127.0.0.1:${port}/all.csv`;
const serve = (handler) => listen(createServer(handler));
const redirect = (location) => (_, response) => response.writeHead(302, { location }).end();

const BODIES = {
  'with a length': (_, response) => response.end(EXTRACT),
  'in chunks': (_, response) => response.writeHead(200).end(EXTRACT),
  'as gzip': (_, response) =>
    response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(EXTRACT, { level: 0 })),
};

test.each(Object.keys(BODIES))('a body %s is read whole, or is an error', async (kind) => {
  const port = await serve(BODIES[kind]);
  await expectWhole(urlAt(port));
  for (const cut of CUTS) await expectCut(urlAt(await relay(port, cut)));
});

test('a body whose end cannot be told from a cut gets a notice', async () => {
  const server = createRawServer((socket) => socket.once('data', () => socket.end('HTTP/1.0 200 OK\r\n\r\nid\n1\n')));
  expect(await readInputs(urlAt(await listen(server)))).toMatchObject({
    records: [{ id: '1' }],
    codes: ['length-unknown'],
  });
});

test.each([
  [404, 'INPUT_NOT_FOUND', false],
  [401, 'SOURCE_UNAVAILABLE', false],
  [204, 'SOURCE_UNAVAILABLE', false],
  [206, 'SOURCE_UNAVAILABLE', false],
  [503, 'SOURCE_UNAVAILABLE', true],
])('the status %i is no extract, and no secret is shown', async (status, code, retryable) => {
  const port = await serve((_, response) => response.writeHead(status).end('id\n1\n'));
  const error = await refusal(readInputs(`${urlAt(port, 'ada:hunter2@')}?token=hunter2`));
  expect(error).toMatchObject({ code, retryable });
  expect(JSON.stringify([error.message, error])).not.toContain('hunter2');
});

test('a redirect is followed, and credentials stay with the first origin', async () => {
  const seen = [];
  const recording = (handler) => (request, response) => {
    seen.push(request.headers.authorization);
    handler(request, response);
  };
  const second = await serve(recording(BODIES['with a length']));
  await expectWhole(urlAt(await serve(recording(redirect(urlAt(second)))), 'ada:p%40ss@'));
  expect(seen).toEqual([`Basic ${btoa('ada:p@ss')}`, undefined]);
});

test('a redirect without end is refused', async () => {
  expect((await refusal(readInputs(urlAt(await serve(redirect('/again')))))).message).toMatch(/more than 10 times/);
});

test('https needs a trusted certificate, and is never left for http', async () => {
  const { dir, run } = workspace();
  const { cert, key } = await makeCertificate(dir);
  const plain = urlAt(await serve(BODIES['with a length']));
  const server = createSecureServer({ cert: readFileSync(cert), key: readFileSync(key) }, (request, response) =>
    (request.url === '/moved' ? redirect(plain) : BODIES['with a length'])(request, response),
  );
  const port = await listen(server);
  const profile = (url) => run(['profile', url], { env: { NODE_EXTRA_CA_CERTS: cert } });

  const error = await refusal(readInputs(`https://127.0.0.1:${port}/all.csv`));
  expect(error).toMatchObject({ retryable: false, hint: expect.stringContaining('NODE_EXTRA_CA_CERTS') });
  expect(await profile(`https://127.0.0.1:${port}/all.csv`)).toMatchObject({ code: 0, stderr: '' });
  expect((await profile(`https://127.0.0.1:${port}/moved`)).stderr).toMatch(/redirects from https: to http:/);
  const cut = await profile(`https://127.0.0.1:${await relay(port, { bytes: 500_000 })}/all.csv`);
  expect(cut).toMatchObject({ code: 6, stderr: expect.stringContaining('the transfer ended after') });
});

test('a URL that cannot be used is refused before it is called, without its password', async () => {
  const port = await serve(() => expect.unreachable());
  for (const url of [
    `gopher://ada:hunter2@127.0.0.1:${port}/a`,
    `ftp://ada:hunter2/x@127.0.0.1:${port}/a`,
    `ftp://ada:hunter2@127.0.0.1:${port}/a?tsl=implicit`,
  ]) {
    const error = await refusal(readInputs(url));
    expect(error.code).toBe('USAGE');
    expect(error.message).not.toContain('hunter2');
  }
});
