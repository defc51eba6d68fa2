import type { ReactNode } from 'react';
import type { Findings } from '../api/types.ts';
import { usePlace } from '../shell/place.ts';
import { Hint } from '../ui/hint.tsx';
import { Note } from '../ui/note.tsx';
import { totalOf } from '../ui/ops.tsx';
import { Empty } from '../ui/states.tsx';
import { plural } from '../ui/words.ts';
import { visible } from '../values/text.ts';
import { ChangeBrowser } from './change-browser.tsx';
import { FieldChips, PathTabs } from './change-filters.tsx';
import type { ChangeSource } from './change-window.ts';
import { extentOf, filterOf } from './filter.ts';

interface ChangesPanelProps {
  findings: Findings;
  source: ChangeSource;
  collection?: string;
}

/** What a comparison found, of a run or of two files. */
export function ChangesPanel({ findings, source, collection }: ChangesPanelProps): ReactNode {
  const filter = filterOf(usePlace().params);
  const { unchanged, rejected } = findings;
  return (
    <>
      <Remarks findings={findings} />
      {totalOf(findings) === 0 ? (
        <Empty icon="check" title="No changes">
          {plural(unchanged, 'record is', 'records are')} the same as before
          {rejected > 0 && `, and ${plural(rejected, 'was', 'were')} rejected`}.
        </Empty>
      ) : (
        <div className="card">
          <PathTabs findings={findings} filter={filter} />
          <FieldChips findings={findings} filter={filter} />
          <ChangeBrowser
            key={JSON.stringify([collection, filter])}
            source={source}
            collection={collection}
            {...filter}
            {...extentOf(findings, filter)}
          />
        </div>
      )}
    </>
  );
}

function Remarks({ findings: { columns, notices } }: { findings: Findings }): ReactNode {
  const about = (label: string, names: string[]): string[] =>
    names.length > 0 ? [`${label}: ${visible(names.join(', '))}.`] : [];
  const remarks = new Set([
    ...about('New columns', columns.added),
    ...about('Columns that are gone', columns.removed),
    ...notices.map(({ message }) => message),
  ]);
  if (remarks.size === 0) return null;
  return (
    <Note tone="info">
      {[...remarks].map((remark) => (
        <p key={remark}>
          <Hint>{remark}</Hint>
        </p>
      ))}
    </Note>
  );
}
