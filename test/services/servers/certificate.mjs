import { join } from 'node:path';
import { findProgram, runProgram } from './launch.mjs';

/** Writes a self-signed certificate for 127.0.0.1 and its key to `folder`, and gives their paths. */
export async function makeCertificate(folder, user = {}) {
  const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const args = [
    ...['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '2', '-out', cert, '-keyout', key],
    ...['-subj', '/CN=deltamark test', '-addext', 'subjectAltName=IP:127.0.0.1'],
  ];
  await runProgram(findProgram('openssl', { install: 'apt-get install openssl' }), args, user);
  return { cert, key };
}
