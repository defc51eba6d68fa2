import type { ValidateOptions } from '../options.ts';
import type { Plugins } from '../plan.ts';
import type { Secrets } from '../secrets.ts';
import type { ExpressionFunction } from '../step.ts';

/** What the loading of a pipeline, and of those that it calls, has in common. */
export interface Loading {
  readonly plugins: Plugins;
  readonly functions: readonly ExpressionFunction[];
  readonly connectors: ValidateOptions['connectors'];
  readonly variables: Readonly<Record<string, string | undefined>>;
  readonly secrets: Secrets;
  /** The pipeline is meant for many machines, so what ties it to one is worth a warning. */
  readonly spread: boolean;
  /** How grave it is when something is missing that only a run needs. */
  readonly missing: 'error' | 'warning';
}
