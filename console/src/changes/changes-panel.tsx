import type { ReactNode } from 'react';
import type { Findings, Notice } from '../api/types.ts';
import { usePlace } from '../shell/place.ts';
import { Hint } from '../ui/hint.tsx';
import { Note } from '../ui/note.tsx';
import { totalOf } from '../ui/ops.tsx';
import { Empty } from '../ui/states.tsx';
import { plural } from '../ui/words.ts';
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
      <Notices notices={findings.notices} />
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

function Notices({ notices }: { notices: readonly Notice[] }): ReactNode {
  if (notices.length === 0) return null;
  return (
    <Note tone="info">
      {notices.map(({ message }) => (
        <p key={message}>
          <Hint>{message}</Hint>
        </p>
      ))}
    </Note>
  );
}
