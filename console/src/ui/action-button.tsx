import { type ReactNode, useState } from 'react';
import { type Api, problemOf } from '../api/client.ts';
import { useConnection } from '../api/connection.ts';
import { Dialog } from './dialog.tsx';
import { useTell } from './toasts.tsx';

interface ActionButtonProps {
  isPrimary?: boolean;
  /** Why it cannot be used now. */
  obstacle?: string;
  /** What to ask first. */
  question?: { title: string; text: ReactNode; answer: string };
  /** Resolves to the sentence that tells what happened. */
  act(api: Api): Promise<string>;
  children: ReactNode;
}

/** A button that writes to the ledger. */
export function ActionButton({ isPrimary, obstacle, question, act, children }: ActionButtonProps): ReactNode {
  const { api, session } = useConnection();
  const tell = useTell();
  const [state, setState] = useState<'idle' | 'asking' | 'working'>('idle');
  const hindrance = session.access === 'write' ? obstacle : 'This token is read-only.';

  const perform = async (): Promise<void> => {
    setState('working');
    try {
      tell(await act(api));
    } catch (error) {
      const { message, hint } = problemOf(error);
      tell(`${message} ${hint}`, 'bad');
    }
    setState('idle');
  };

  return (
    <>
      <button
        type="button"
        className={isPrimary ? 'button primary' : 'button'}
        disabled={hindrance !== undefined || state === 'working'}
        title={hindrance}
        onClick={question ? () => setState('asking') : perform}
      >
        {children}
      </button>
      {question && state === 'asking' && (
        <Dialog
          title={question.title}
          closeLabel="Cancel"
          onClose={() => setState('idle')}
          action={
            <button type="button" className="button primary" onClick={perform}>
              {question.answer}
            </button>
          }
        >
          {question.text}
        </Dialog>
      )}
    </>
  );
}
