import { type ReactNode, useEffect, useRef } from 'react';
import { fieldOf } from '../api/json.ts';
import { Page } from '../ui/page.tsx';
import { Empty } from '../ui/states.tsx';
import { Toasts } from '../ui/toasts.tsx';
import { Boundary } from './boundary.tsx';
import { Header } from './header.tsx';
import { PAGES } from './pages.ts';
import { linkTo, usePlace } from './place.ts';

export function Frame({ onSignOut }: { onSignOut(): void }): ReactNode {
  const { page, params } = usePlace();
  const entry = fieldOf(PAGES, page);
  const subject = entry?.needs?.map((name) => params[name]) ?? [];
  const View = entry && subject.every(Boolean) ? entry.View : NoSuchPage;
  const identity = JSON.stringify([page, ...subject]);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(identity);

  // A new view starts at its top, for the eye and for the keyboard.
  useEffect(() => {
    if (shown.current === identity) return;
    shown.current = identity;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [identity]);

  return (
    <Toasts>
      <Header section={entry?.section} onSkip={() => main.current?.focus()} onSignOut={onSignOut} />
      <main ref={main} tabIndex={-1} className="view">
        <Boundary key={identity}>
          <View />
        </Boundary>
      </main>
    </Toasts>
  );
}

function NoSuchPage(): ReactNode {
  return (
    <Page title="No such page">
      <Empty icon="search" title="This address leads nowhere">
        The link may have been cut short. Start from the <a href={linkTo('collections')}>collections</a>.
      </Empty>
    </Page>
  );
}
