import type { ReactNode } from 'react';
import { useConnection } from '../api/connection.ts';
import type { Failure, RunPage } from '../api/types.ts';
import { useQuery } from '../api/use-query.ts';
import { IconButton } from '../ui/icon.tsx';
import logo from './logo.svg';
import { MENU } from './pages.ts';
import { go, linkTo, type PageName } from './place.ts';
import { Shortcuts } from './shortcuts.tsx';
import { ThemeButton } from './theme.tsx';

const MOST_COUNTED = 20;

interface HeaderProps {
  section: PageName | undefined;
  onSkip(): void;
  onSignOut(): void;
}

export function Header({ section, onSkip, onSignOut }: HeaderProps): ReactNode {
  const { session } = useConnection();
  const limit = MOST_COUNTED + 1;
  const counts: Partial<Record<PageName, number>> = {
    held: useQuery<RunPage>('runs', { status: 'held', limit }).data?.runs.length,
    failures: useQuery<{ failures: Failure[] }>('failures', { limit }).data?.failures.length,
  };
  return (
    <header className="masthead">
      <div className="masthead-row">
        <button type="button" className="button skip" onClick={onSkip}>
          Skip to the content
        </button>
        <a className="brand" href={linkTo('collections')}>
          <img src={logo} alt="" width={22} height={22} />
          deltamark
        </a>
        <nav aria-label="Views">
          {MENU.map(({ page, label }) => (
            <a key={page} href={linkTo(page)} aria-current={page === section ? 'page' : undefined}>
              {label} <Tally count={counts[page]} tone={page === 'held' ? 'warn' : 'bad'} />
            </a>
          ))}
        </nav>
        <div className="tools">
          {session.access === 'read' && <span className="tag">read-only</span>}
          <Environment section={section ?? 'collections'} />
          <Shortcuts />
          <ThemeButton />
          <IconButton icon="exit" label={`Sign out ${session.name}`} onClick={onSignOut} />
        </div>
      </div>
    </header>
  );
}

function Tally({ count, tone }: { count: number | undefined; tone: string }): ReactNode {
  if (!count) return null;
  return <span className={`tally ${tone}`}>{count > MOST_COUNTED ? `${MOST_COUNTED}+` : count}</span>;
}

function Environment({ section }: { section: PageName }): ReactNode {
  const { environment, environments } = useConnection().session;
  if (environments.length === 1) {
    return (
      <span className="tag environment" title="Environment">
        {environment}
      </span>
    );
  }
  return (
    <select
      className="environment"
      aria-label="Environment"
      value={environment}
      onChange={(event) => go(linkTo(section, { env: event.target.value }))}
    >
      {environments.map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
}
