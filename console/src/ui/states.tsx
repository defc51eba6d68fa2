import type { ReactNode } from 'react';
import type { Load } from '../api/use-load.ts';
import { Icon, type IconName } from './icon.tsx';
import { ProblemNote } from './note.tsx';

interface EmptyProps {
  icon: IconName;
  title: string;
  /** A command that would fill the view. */
  command?: string;
  children: ReactNode;
}

export function Empty({ icon, title, command, children }: EmptyProps): ReactNode {
  return (
    <div className="card empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      <p>{children}</p>
      {command && <code>{command}</code>}
    </div>
  );
}

export function Waiting({ children = 'Loading…' }: { children?: ReactNode }): ReactNode {
  return (
    <p className="waiting" role="status">
      {children}
    </p>
  );
}

/** Shows what was loaded, beneath the problem if the latest attempt failed. */
export function Loaded<T>({ load, children }: { load: Load<T>; children(data: T): ReactNode }): ReactNode {
  const data = load.data ?? load.previous;
  return (
    <>
      {load.problem && <ProblemNote problem={load.problem} onRetry={load.reload} />}
      {data === undefined ? load.pending && <Waiting /> : children(data)}
    </>
  );
}
