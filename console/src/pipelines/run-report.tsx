import type { ReactNode } from 'react';
import type { ItemFailure, PipelineReport } from '../api/types.ts';
import { Card } from '../ui/page.tsx';
import { count } from '../ui/words.ts';
import { keyText } from '../values/text.ts';
import { StepTable } from './step-table.tsx';

/** What a pipeline's run did, step by step. */
export function RunReport({
  report: { items, steps = [], failures = [] },
}: {
  report: Partial<PipelineReport>;
}): ReactNode {
  const ends = Object.entries(items ?? {}).filter(([, number]) => number > 0);
  const tally = ends.map(([end, number]) => `${count(number)} ${end}`).join(' · ');
  return (
    <Card title="Steps" tools={tally && <span className="soft">Items: {tally}</span>}>
      <StepTable steps={steps} />
      {failures.length > 0 && <ItemFailures failures={failures} all={(items?.failed ?? 0) + (items?.waiting ?? 0)} />}
    </Card>
  );
}

function ItemFailures({ failures, all }: { failures: ItemFailure[]; all: number }): ReactNode {
  return (
    <details className="item-failures" open={failures.length <= 5}>
      <summary>
        Items that did not finish (
        {all > failures.length ? `the first ${failures.length} of ${count(all)}` : failures.length})
      </summary>
      <ul>
        {failures.map(({ step, item, key, message, hint }, place) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: the list only grows.
          <li key={place}>
            <span className="change-key">{key === undefined ? item && `Item ${count(item)}` : keyText(key)}</span>
            <span>
              <span className="tag">{step}</span> {message} <span className="soft">{hint}</span>
            </span>
          </li>
        ))}
      </ul>
    </details>
  );
}
