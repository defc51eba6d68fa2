import type { ReactNode } from 'react';
import type { Activity } from '../api/types.ts';
import { OPS, PAST, totalOf } from '../ui/ops.tsx';
import { ceilingOf } from './chart-scale.ts';

const SPARK_RUNS = 20;

/** One run's adds, updates and deletes, stacked. Pale unless the run was committed. */
export function Bar({ activity, ceiling }: { activity: Activity; ceiling: number }): ReactNode {
  const total = totalOf(activity);
  const classes = ['bar', total > ceiling && 'cut', activity.status !== 'committed' && 'pale'];
  return (
    <span className={classes.filter(Boolean).join(' ')} style={{ height: `${Math.min(1, total / ceiling) * 100}%` }}>
      {OPS.filter((op) => activity[PAST[op]] > 0).map((op) => (
        <span key={op} className={op} style={{ flexGrow: activity[PAST[op]] }} />
      ))}
    </span>
  );
}

export function Sparkline({ runs }: { runs: readonly Activity[] }): ReactNode {
  const shown = runs.slice(0, SPARK_RUNS).reverse();
  const ceiling = ceilingOf(shown.map(totalOf));
  return (
    <span className="sparkline" role="img" aria-label={`Changes in each of the last ${shown.length} runs`}>
      {shown.map((activity) => (
        <Bar key={activity.run} activity={activity} ceiling={ceiling} />
      ))}
    </span>
  );
}
