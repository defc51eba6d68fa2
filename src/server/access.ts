import { timingSafeEqual } from 'node:crypto';
import type { Store } from '../ledger/store.ts';
import { findToken, hashSecret } from '../ledger/tokens.ts';
import { Refusal, refusal, troubleOf } from './refusal.ts';
import type { Caller, Route } from './route.ts';

const ADMINISTRATOR: Caller = { id: 'administrator', name: 'administrator', environment: null, access: 'write' };

/** Asks the store every time, so that a revocation holds at once on every replica. */
export async function identify(header: string | undefined, store: Store, adminSecret?: string): Promise<Caller> {
  const secret = /^Bearer +(\S+)$/i.exec(header ?? '')?.[1];
  if (secret === undefined) {
    throw refusal('UNAUTHORIZED', 'The request has no token.', 'Send the header "Authorization: Bearer TOKEN".');
  }
  if (adminSecret !== undefined && sameSecret(secret, adminSecret)) return ADMINISTRATOR;
  const token = await findToken(store, secret).catch(unchecked);
  if (token) return token;
  throw refusal('UNAUTHORIZED', 'The token is unknown or was revoked.', 'Make one with: deltamark token create NAME');
}

/** Returns the environment that the request works in. `home` is the service's own. */
export function authorize(caller: Caller, route: Route, asked: string | undefined, home: string): string {
  if (asked !== undefined && caller.environment !== null && asked !== caller.environment) {
    throw refusal(
      'FORBIDDEN',
      `This token works only in the environment ${JSON.stringify(caller.environment)}.`,
      'Leave out ?environment=, or use a token of that environment.',
    );
  }
  if (route.access === 'write' && caller.access !== 'write') {
    throw refusal(
      'FORBIDDEN',
      'This token is read-only, and the request would write to the ledger.',
      route.readOnlyHint ?? 'Use a token that was made without --read-only.',
    );
  }
  return caller.environment ?? asked ?? home;
}

/** The store's own message would tell its address to a caller who may have no valid token. */
function unchecked(cause: unknown): never {
  const { detail, trace, ...trouble } = troubleOf(cause);
  const told = { detail: 'The ledger does not answer, so the token cannot be checked.', hint: 'Try again later.' };
  throw new Refusal({ ...trouble, ...told, trace: trace ?? detail });
}

function sameSecret(one: string, other: string): boolean {
  return timingSafeEqual(Buffer.from(hashSecret(one)), Buffer.from(hashSecret(other)));
}
