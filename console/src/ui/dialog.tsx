import { type ReactNode, useEffect, useId, useRef } from 'react';

interface DialogProps {
  title: string;
  closeLabel: string;
  /** The button that goes ahead. */
  action?: ReactNode;
  onClose(): void;
  children: ReactNode;
}

/** Open for as long as it is rendered. The focus starts on the harmless button. */
export function Dialog({ title, closeLabel, action, onClose, children }: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <div className="stack">
        <h2 id={heading}>{title}</h2>
        {children}
        <div className="actions">
          <button type="button" className="button" onClick={() => dialog.current?.close()}>
            {closeLabel}
          </button>
          {action}
        </div>
      </div>
    </dialog>
  );
}
