import { type ReactNode, useCallback, useEffect, useMemo, useState } from 'react';
import { Api } from '../api/client.ts';
import { ConnectionContext } from '../api/connection.ts';
import { KEEPS_DIGITS } from '../api/json.ts';
import type { Session } from '../api/types.ts';
import { useLoad } from '../api/use-load.ts';
import { ProblemNote } from '../ui/note.tsx';
import { Frame } from './frame.tsx';
import { linkTo, usePlace } from './place.ts';
import { Porch, SignIn } from './sign-in.tsx';
import { useToken } from './use-token.ts';

export function App(): ReactNode {
  const { token, keep } = useToken();
  const [wasRefused, setRefused] = useState(false);
  const signOut = useCallback(
    (refused: boolean) => {
      setRefused(refused);
      keep(undefined);
    },
    [keep],
  );
  if (!KEEPS_DIGITS) {
    return (
      <Porch title="This browser is too old">
        <p>It would round long numbers. Use Chrome or Edge 123, Firefox 135, Safari 18.4 or later.</p>
      </Porch>
    );
  }
  if (token === undefined) return <SignIn wasRefused={wasRefused} onToken={keep} />;
  return <Connected token={token} signOut={signOut} />;
}

function Connected({ token, signOut }: { token: string; signOut(refused: boolean): void }): ReactNode {
  const { env } = usePlace().params;
  const api = useMemo(() => new Api(token, env), [token, env]);
  const {
    data: session,
    problem,
    reload,
  } = useLoad(useCallback((signal: AbortSignal) => api.get<Session>('session', {}, signal), [api]));
  const connection = useMemo(() => session && { api, session }, [api, session]);

  useEffect(() => {
    const onRefused = (): void => signOut(true);
    api.addEventListener('refused', onRefused);
    return () => api.removeEventListener('refused', onRefused);
  }, [api, signOut]);

  if (connection) {
    return (
      <ConnectionContext value={connection}>
        <Frame onSignOut={() => signOut(false)} />
      </ConnectionContext>
    );
  }
  if (!problem) return null;
  return (
    <Porch title="The console cannot start">
      <ProblemNote problem={problem} />
      <div className="actions">
        {problem.code === 'FORBIDDEN' ? (
          <a className="button primary" href={linkTo('collections', { env: undefined })}>
            Go to the token’s environment
          </a>
        ) : (
          <button type="button" className="button primary" onClick={reload}>
            Try again
          </button>
        )}
        <button type="button" className="button" onClick={() => signOut(false)}>
          Use another token
        </button>
      </div>
    </Porch>
  );
}
