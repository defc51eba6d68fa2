import type { ReactNode } from 'react';
import type { Api } from '../api/client.ts';
import type { Value } from '../api/json.ts';
import { ActionButton } from '../ui/action-button.tsx';
import { plural } from '../ui/words.ts';

interface ResendButtonProps {
  keys: readonly { collection: string; key: Value }[];
  isPrimary?: boolean;
  onDone?(): void;
  children: ReactNode;
}

export function ResendButton({ keys, isPrimary, onDone, children }: ResendButtonProps): ReactNode {
  const resend = async (api: Api): Promise<string> => {
    let marked = 0;
    for (const collection of new Set(keys.map((one) => one.collection))) {
      const own = keys.filter((one) => one.collection === collection).map(({ key }) => key);
      marked += (await api.post<{ marked: number }>('resend', { collection, keys: own })).marked;
    }
    onDone?.();
    return marked > 0
      ? `The next run will send ${plural(marked, 'key')} again.`
      : 'Nothing needed marking: a key that is not in the baseline is sent whenever a run meets it.';
  };
  const question = {
    title: `Resend ${plural(keys.length, 'key')}?`,
    text: (
      <>
        <p>The next run releases {keys.length === 1 ? 'it' : 'them'} again, changed or not. Nothing is sent now.</p>
        <p className="soft">A run that is open or held in the same collection is superseded.</p>
      </>
    ),
    answer: 'Resend',
  };
  return (
    <ActionButton
      isPrimary={isPrimary}
      obstacle={keys.length === 0 ? 'Select keys first.' : undefined}
      question={question}
      act={resend}
    >
      {children}
    </ActionButton>
  );
}
