import type { DestinationRecord } from '../../connectors/capabilities.ts';
import { ConnectorError } from '../../connectors/connector-error.ts';
import type { JsonObject } from '../../connectors/json.ts';
import { stringifyJson } from '../../core/json.ts';
import { listOf, quote } from '../../core/text.ts';
import type { Delivery } from '../../ledger/delivery.ts';

/** A create may have landed, and nothing can tell. */
export class Undecidable extends Error {}

export function isRefusal(error: unknown): boolean {
  return error instanceof ConnectorError && (error.failure === 'refused' || error.failure === 'duplicate');
}

export function isGone(error: unknown): boolean {
  return error instanceof ConnectorError && error.failure === 'gone';
}

export function severalMatch(found: readonly DestinationRecord[], match: JsonObject): ConnectorError {
  const ids = listOf(found.slice(0, 2).map(({ id }) => quote(id)));
  return new ConnectorError('refused', `Several records match ${stringifyJson(match)}, among them ${ids}.`, {
    hint: 'Merge them at the destination, or add a field to "match" that tells them apart.',
  });
}

export function takenBy(owner: Delivery): ConnectorError {
  const record = `the record ${quote(owner.destinationId!)}, which belongs to the key ${stringifyJson(owner.key)}`;
  return new ConnectorError('refused', `At the destination this is ${record}.`, {
    hint: 'Two source records cannot share one there. If that key is being changed or deleted, the next run succeeds.',
  });
}
