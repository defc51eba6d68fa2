import type { ReactNode } from 'react';
import type { Problem } from '../api/types.ts';
import { Hint } from './hint.tsx';
import { Icon, type IconName } from './icon.tsx';

type NoteTone = 'info' | 'warn' | 'bad';

const ICONS: Record<NoteTone, IconName> = { info: 'info', warn: 'pause', bad: 'alert' };

interface NoteProps {
  tone: NoteTone;
  /** Whether a screen reader should interrupt for it. */
  isAlert?: boolean;
  actions?: ReactNode;
  children: ReactNode;
}

export function Note({ tone, isAlert, actions, children }: NoteProps): ReactNode {
  return (
    <div className={`note ${tone}`} role={isAlert ? 'alert' : undefined}>
      <Icon name={ICONS[tone]} />
      <div className="note-text">{children}</div>
      {actions && <div className="actions">{actions}</div>}
    </div>
  );
}

export function ProblemNote({ problem, onRetry }: { problem: Problem; onRetry?(): void }): ReactNode {
  const retry = onRetry && (
    <button type="button" className="button" onClick={onRetry}>
      Try again
    </button>
  );
  return (
    <Note tone="bad" isAlert actions={retry}>
      <strong>{problem.message}</strong>
      <p>
        <Hint>{problem.hint}</Hint>
      </p>
    </Note>
  );
}
