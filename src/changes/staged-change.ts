import type { Change, Findings, Op } from '../core/change.ts';
import type { Rules } from '../core/rules.ts';
import type { Fields } from '../core/value.ts';
import type { RawRecord } from '../formats/source.ts';

/** A change whose records are still bytes, so that a writer can copy them without parsing. */
export interface StagedChange {
  /** Its place among the changes of its run, from 0. */
  readonly index: number;
  readonly op: Op;
  readonly id: string | undefined;
  readonly inDoubt: boolean;
  /** Empty unless this is an update. */
  readonly changed: readonly string[];
  readonly before: RawRecord | null;
  readonly after: RawRecord | null;
  key(): Fields;
  parse(): Change;
}

/** What a writer must know before the first change. */
export interface ChangeListing {
  readonly findings: Findings;
  readonly key: readonly string[];
  readonly rules: Rules;
  /** The columns of the inputs, in order of first appearance; undefined unless all were tables. */
  readonly columns: readonly string[] | undefined;
}
