import { createContext, type ReactNode, use, useCallback, useEffect, useState } from 'react';
import { IconButton } from './icon.tsx';

const GOOD_NEWS_MS = 8000;

type Tell = (text: string, tone?: 'good' | 'bad') => void;

const TellContext = createContext<Tell>(() => {});

/** Tells how an action went. Bad news stays until it is dismissed. */
export function useTell(): Tell {
  return use(TellContext);
}

export function Toasts({ children }: { children: ReactNode }): ReactNode {
  const [toast, setToast] = useState<{ text: string; tone: string }>();
  const tell = useCallback<Tell>((text, tone = 'good') => setToast({ text, tone }), []);

  useEffect(() => {
    const timer = toast?.tone === 'good' ? setTimeout(() => setToast(undefined), GOOD_NEWS_MS) : undefined;
    return () => clearTimeout(timer);
  }, [toast]);

  return (
    <TellContext value={tell}>
      {children}
      <div className="toasts" role="status">
        {toast && (
          <div className={`toast ${toast.tone}`}>
            <p>{toast.text}</p>
            <IconButton icon="close" label="Dismiss" onClick={() => setToast(undefined)} />
          </div>
        )}
      </div>
    </TellContext>
  );
}
