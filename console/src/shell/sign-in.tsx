import { type ReactNode, useState } from 'react';
import { Note } from '../ui/note.tsx';
import logo from './logo.svg';

/** The page for someone who is not in yet. */
export function Porch({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <main className="porch">
      <div className="card padded stack">
        <img src={logo} alt="" width={36} height={36} />
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}

interface SignInProps {
  wasRefused: boolean;
  onToken(token: string, lasting: boolean): void;
}

export function SignIn({ wasRefused, onToken }: SignInProps): ReactNode {
  const [token, setToken] = useState('');
  const [lasting, setLasting] = useState(false);
  return (
    <Porch title="Sign in to deltamark">
      {wasRefused && (
        <Note tone="bad" isAlert>
          The token is unknown or was revoked.
        </Note>
      )}
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          onToken(token.trim(), lasting);
        }}
      >
        <label className="field">
          Token
          <input
            type="password"
            required
            pattern="\s*[!-~]+\s*"
            title="A token has no spaces, and only ASCII characters."
            autoComplete="current-password"
            ref={focus}
            value={token}
            onChange={(event) => setToken(event.target.value)}
          />
        </label>
        <label className="check">
          <input type="checkbox" checked={lasting} onChange={(event) => setLasting(event.target.checked)} />
          Stay signed in on this device
        </label>
        <button type="submit" className="button primary">
          Sign in
        </button>
      </form>
      <p className="soft small">
        Make one with <code>deltamark token create NAME</code>.
      </p>
    </Porch>
  );
}

function focus(input: HTMLInputElement | null): void {
  input?.focus();
}
