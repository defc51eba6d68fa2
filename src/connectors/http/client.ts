import { quote } from '../../core/text.ts';
import { backoffMs, wait } from '../backoff.ts';
import type { CallContext } from '../capabilities.ts';
import type { OpenContext } from '../connector.ts';
import { ConnectorError } from '../connector-error.ts';
import { localRateLimiter, type RateLimiter } from '../rate-limiter.ts';
import { type Credentials, credentialsFor } from './credentials.ts';
import { type NoReply, type RawReply, Wire } from './exchange.ts';
import { type Diagnose, failureOfReply, failureOfSilence } from './failures.ts';
import { type HeaderValues, headerOf, mergeHeaders, quotaResetMs, retryAfterMs } from './headers.ts';
import type { HttpSettings } from './settings.ts';

const PERIOD_MS = { second: 1000, minute: 60_000, hour: 3_600_000 } as const;
const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface HttpRequest {
  method: string;
  url: URL;
  headers?: HeaderValues | undefined;
  /** JSON, unless `headers` names another content type. */
  body?: string | undefined;
  /** Whether it changes anything. Not all that is sent by POST does. */
  writes: boolean;
}

export interface Reply extends RawReply {
  /** Where it came from, after redirects. */
  url: URL;
}

/** Calls one API: with its credentials, at its pace, and never beyond its origin. */
export class HttpClient {
  readonly base: URL;
  readonly settings: HttpSettings;
  readonly #name: string;
  readonly #wire: Wire;
  readonly #credentials: Credentials;
  readonly #limiter: RateLimiter;
  readonly #diagnose: Diagnose;

  constructor(settings: HttpSettings, context: OpenContext, diagnose?: Diagnose) {
    const limit = settings.rate_limit;
    const intervalMs = limit ? PERIOD_MS[limit.per] / limit.requests : 0;
    this.base = new URL(settings.base_url);
    this.settings = settings;
    this.#name = context.name;
    this.#wire = new Wire(settings.timeout * 1000);
    this.#credentials = credentialsFor(settings.auth, this.#wire, context);
    this.#limiter = context.rateLimiter?.(this.base.origin, intervalMs) ?? localRateLimiter(intervalMs);
    this.#diagnose = diagnose ?? ((status) => ({ failure: settings.statuses?.[status] }));
  }

  /**
   * Resolves to a reply that reports success. A read is repeated after a passing fault. A write is sent again only
   * after a reply that turned it away for its rate or its token: the rest is for the caller to decide.
   */
  async send(request: HttpRequest, call: CallContext = {}): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      try {
        return await this.#follow(request, call);
      } catch (error) {
        const again = error instanceof ConnectorError && error.retryable && !request.writes;
        if (!again || failures >= this.settings.retries || error.details.lasting) throw error;
        await wait(Math.max(backoffMs(failures), error.retryAfterMs ?? 0), call.signal);
      }
    }
  }

  /** The address that a link or a redirect names, if it is one that the credentials may go to. */
  resolve(link: string, from: URL): URL {
    const url = URL.parse(link, from.href);
    if (url?.origin === this.base.origin) return url;
    const where = url ? quote(url.origin) : 'an address that is not valid';
    throw new ConnectorError('refused', `${this.placeOf('GET', from)} points on to ${where}, outside base_url.`, {
      hint: 'Requests and credentials stay within the origin of base_url. If the API has moved, change base_url.',
    });
  }

  placeOf(method: string, url: URL): string {
    return `${method} ${url.pathname} on connector ${quote(this.#name)}`;
  }

  close(): Promise<void> {
    return this.#wire.close();
  }

  async #follow(request: HttpRequest, call: CallContext): Promise<Reply> {
    for (let url = request.url, redirects = 0; ; redirects++) {
      const reply = await this.#paced({ ...request, url }, call);
      const failed = { place: this.placeOf(request.method, url), risky: request.writes };
      if (reply.status === undefined) throw failureOfSilence(failed, reply);
      // After a write, 303 says that it was done and where its result is.
      if (reply.status < 300 || (reply.status === 303 && request.method !== 'GET')) return { ...reply, url };
      const location = headerOf(reply.headers, 'location');
      if (location === undefined || !REDIRECTS.includes(reply.status)) {
        throw failureOfReply(failed, reply, this.#diagnose);
      }
      const target = URL.parse(location, url.href);
      const keepsMethod = request.method === 'GET' || reply.status >= 307;
      if (!keepsMethod || target?.origin !== this.base.origin || redirects === MAX_REDIRECTS) {
        const where = quote(target ? target.origin + target.pathname : location);
        const failure = request.writes && reply.status === 302 ? 'in-doubt' : 'down';
        throw new ConnectorError(failure, `${failed.place} was redirected (${reply.status}) to ${where}.`, {
          hint: 'That redirect is not followed. Set base_url and the resource to where the API answers.',
          details: { status: reply.status, lasting: true },
        });
      }
      url = target;
    }
  }

  /** Waits its turn, and again as long as the API says that it is too early. */
  async #paced(request: HttpRequest, { signal, idempotencyKey }: CallContext): Promise<RawReply | NoReply> {
    const keyHeader = request.writes ? this.settings.idempotency_header : undefined;
    const maxWaitMs = this.settings.max_wait * 1000;
    let renewed = false;
    for (let waited = 0, refusals = 0; ; ) {
      await this.#limiter.take(signal);
      const credentials = await this.#credentials.headers();
      const headers = mergeHeaders(
        { accept: 'application/json', 'user-agent': 'deltamark' },
        request.body === undefined ? {} : { 'content-type': 'application/json' },
        this.settings.headers,
        keyHeader && idempotencyKey ? { [keyHeader]: idempotencyKey } : {},
        request.headers,
        credentials,
      );
      const reply = await this.#wire.exchange({ ...request, headers, signal });
      if (reply.status === undefined) return reply;
      if (reply.status === 401 && !renewed && this.#credentials.renew(credentials)) {
        renewed = true;
        continue;
      }
      const asked = retryAfterMs(reply.headers);
      const reset = quotaResetMs(reply.headers);
      // Some APIs say 403 or 503 for a quota, and tell it from their other uses by naming a time.
      const throttled =
        reply.status === 429 ||
        (reply.status === 503 && asked !== undefined) ||
        (reply.status === 403 && (asked ?? reset) !== undefined);
      if (!throttled) {
        if (reset !== undefined && reset <= maxWaitMs) await this.#limiter.pause(reset);
        return reply;
      }
      const pause = asked || reset || backoffMs(refusals++);
      waited += pause;
      if (waited > maxWaitMs) throw this.#outOfQuota(request, reply.status, pause);
      await this.#limiter.pause(pause);
    }
  }

  #outOfQuota({ method, url }: HttpRequest, status: number, pauseMs: number): ConnectorError {
    const problem = `was answered ${status} and would have to wait ${Math.ceil(pauseMs / 1000)} s more`;
    return new ConnectorError('down', `${this.placeOf(method, url)} ${problem}.`, {
      hint: `Run again later, or raise max_wait, which is ${this.settings.max_wait} s.`,
      details: { status, lasting: true },
    });
  }
}
