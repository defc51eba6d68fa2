import { createHash, createHmac } from 'node:crypto';

/** What OpenSSH's known_hosts files say of one host. Keys are in the wire format. */
export interface HostKeys {
  trusted: { type: string; key: Buffer }[];
  revoked: Buffer[];
}

/** As `ssh-keygen -l` prints it. */
export function fingerprintOf(key: Buffer): string {
  return `SHA256:${createHash('sha256').update(key).digest('base64').replace(/=+$/, '')}`;
}

/** Reads the format of sshd(8). Certificate authorities are passed over, as the driver takes no certificates. */
export function keysOfHost(knownHosts: string, host: string, port: number): HostKeys {
  const name = (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
  const found: HostKeys = { trusted: [], revoked: [] };
  for (const line of knownHosts.split('\n')) {
    const words = line.trim().split(/\s+/);
    const marker = words[0]!.startsWith('@') ? words.shift() : undefined;
    const [hosts = '', type = '', base64] = words;
    if (base64 === undefined || hosts.startsWith('#') || !matches(hosts, name)) continue;
    const key = Buffer.from(base64, 'base64');
    if (marker === '@revoked') found.revoked.push(key);
    else if (marker === undefined) found.trusted.push({ type, key });
  }
  return found;
}

function matches(hosts: string, name: string): boolean {
  if (hosts.startsWith('|1|')) {
    const [salt = '', hash] = hosts.slice(3).split('|');
    return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  const fitting = hosts
    .toLowerCase()
    .split(',')
    .filter((pattern) => wildcard(pattern.replace(/^!/, '')).test(name));
  return fitting.length > 0 && !fitting.some((pattern) => pattern.startsWith('!'));
}

function wildcard(pattern: string): RegExp {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, '\\$&');
  return new RegExp(`^${escaped.replaceAll('*', '.*').replaceAll('?', '.')}$`);
}
