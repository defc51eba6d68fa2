import { STATUS_CODES } from 'node:http';
import { escapeControls } from '../../core/text.ts';
import { ConnectorError, type Failure } from '../connector-error.ts';
import type { Json } from '../json.ts';
import { parseBody } from './body.ts';
import type { NoReply, RawReply } from './exchange.ts';
import { retryAfterMs } from './headers.ts';

const EXCERPT_LENGTH = 500;

const HINTS: Readonly<Record<Failure, string>> = {
  transient: 'Nothing was changed. Run again later.',
  'in-doubt': 'The request may have been applied. Look at the API before you repeat it, or let sync_record send it.',
  refused: 'Mend the record, or the way it is mapped.',
  gone: 'Check the resource and the id.',
  duplicate: 'The record conflicts with one that is there. With "match", sync_record adopts existing records.',
  down: 'Check the address and the network, or run again when the API is back.',
  unauthorized: 'Check the credentials and what they are allowed to do.',
};

/** What one API's error reply says, beyond its status. */
export interface Diagnosis {
  failure?: Failure | undefined;
  reason?: string | undefined;
  existingId?: string | undefined;
}

export interface FailedRequest {
  /** The connector, the method and the path. The query is left out, as it may hold a key. */
  place: string;
  /** Whether a repeat could apply it twice. */
  risky: boolean;
}

export type Diagnose = (status: number, body: Json | undefined) => Diagnosis;

export function failureOfSilence({ place, risky }: FailedRequest, silence: NoReply): ConnectorError {
  if (!silence.sent) return failure('down', `${place} could not be sent: ${silence.reason}.`);
  const message = `${place} got no answer: ${silence.reason}.`;
  if (risky) return failure('in-doubt', message);
  if (silence.tooLarge) return new ConnectorError('refused', message, { hint: 'Ask for smaller pages.' });
  return failure('transient', message);
}

export function failureOfReply({ place, risky }: FailedRequest, reply: RawReply, diagnose: Diagnose): ConnectorError {
  const { status } = reply;
  const body = parseBody(reply.bytes);
  const diagnosis = diagnose(status, body);
  const meant = diagnosis.failure ?? customaryMeaning(status);
  const kind = meant === 'in-doubt' && !risky ? 'transient' : meant;
  const reason = excerpt(diagnosis.reason ?? reply.bytes.toString('utf8', 0, 4 * EXCERPT_LENGTH));
  const answer = `${status} ${STATUS_CODES[status] ?? ''}`.trim();
  return new ConnectorError(kind, `${place} was answered ${answer}${reason === '' ? '.' : `: ${reason}`}`, {
    hint: HINTS[kind],
    details: { status },
    retryAfterMs: retryAfterMs(reply.headers),
    existingId: diagnosis.existingId,
  });
}

/** 408, 425, 429 and 503 turn a request away. Any other 5xx may come after the work was done. */
function customaryMeaning(status: number): Failure {
  if (status === 401 || status === 403 || status === 407) return 'unauthorized';
  if (status === 404 || status === 410) return 'gone';
  if (status === 409) return 'duplicate';
  if (status === 408 || status === 425 || status === 429 || status === 503) return 'transient';
  return status >= 500 && status !== 501 ? 'in-doubt' : 'refused';
}

/** An HTML error page is cut down to its title. */
function excerpt(text: string): string {
  const words = /^\s*</.test(text) ? (/<title>([^<]*)/i.exec(text)?.[1] ?? text) : text;
  const line = words.replace(/\s+/g, ' ').trim();
  return escapeControls(line.length > EXCERPT_LENGTH ? `${line.slice(0, EXCERPT_LENGTH)}...` : line);
}

function failure(kind: Failure, message: string): ConnectorError {
  return new ConnectorError(kind, message, { hint: HINTS[kind] });
}
