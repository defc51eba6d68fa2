import { isIP } from 'node:net';
import { refusal } from './refusal.ts';

export interface Addresses {
  /** Names by which the service may be reached, besides `localhost` and its IP addresses. */
  hosts: readonly string[];
  /** Where a proxy shows it. */
  publicUrl: URL | undefined;
}

/**
 * Keeps other sites' pages out. A page that rebinds its own name to this machine still sends that name as Host, and
 * a page that calls across sites sends its Origin. An IP address cannot be rebound, so any will do.
 */
export function checkHostAndOrigin(host: string | undefined, origin: string | undefined, allowed: Addresses): void {
  const name = URL.parse(`http://${host ?? ''}`)?.hostname ?? '';
  const known =
    name === 'localhost' ||
    isIP(name.replace(/^\[|\]$/g, '')) !== 0 ||
    name === allowed.publicUrl?.hostname ||
    allowed.hosts.includes(name);
  if (!known) {
    throw refusal(
      'HOST_NOT_ALLOWED',
      `The service does not answer to the name ${JSON.stringify(name)}.`,
      'If the name is yours, start the service with it as --allow-host or in --public-url.',
    );
  }
  if (origin === undefined || origin === allowed.publicUrl?.origin) return;
  if (URL.parse(origin)?.host === host?.toLowerCase()) return;
  throw refusal(
    'ORIGIN_NOT_ALLOWED',
    `A page from ${JSON.stringify(origin)} may not call the service.`,
    "Call it from a server. If this is the console's own address behind a proxy, give it as --public-url.",
  );
}
