import { DeltamarkError, type DeltamarkErrorOptions } from '../core/errors.ts';

/**
 * What a failed call means for its caller. The adapter decides this once; steps never look at a driver's error.
 *
 * - `transient`: certainly not applied, and may succeed if repeated (a deadlock, 429, any interrupted read).
 * - `in-doubt`: a write that may have landed. Never repeat it blindly.
 * - `refused`: not applied, because of this record or request.
 * - `gone`: not applied, because the record is not there.
 * - `duplicate`: not applied, because the record is there already; `existingId` says where, if known.
 * - `down`: not applied, because the system cannot be reached. No record is to blame.
 * - `unauthorized`: not applied, because the credentials were refused. No record is to blame.
 */
export type Failure = 'transient' | 'in-doubt' | 'refused' | 'gone' | 'duplicate' | 'down' | 'unauthorized';

export interface ConnectorErrorOptions extends Omit<DeltamarkErrorOptions, 'retryable'> {
  /** How long the system asked to be left alone. */
  retryAfterMs?: number | undefined;
  existingId?: string | undefined;
}

/** A failed call to a connector. `retryable` is true only where repeating the call cannot apply it twice. */
export class ConnectorError extends DeltamarkError {
  readonly failure: Failure;
  readonly retryAfterMs: number | undefined;
  readonly existingId: string | undefined;

  constructor(failure: Failure, message: string, options: ConnectorErrorOptions) {
    super(failure === 'down' || failure === 'unauthorized' ? 'CONNECTOR_UNAVAILABLE' : 'ITEM_FAILED', message, {
      hint: options.hint,
      cause: options.cause,
      details: { ...options.details, failure },
      retryable: failure === 'transient' || failure === 'down',
    });
    this.failure = failure;
    this.retryAfterMs = options.retryAfterMs;
    this.existingId = options.existingId;
  }
}
