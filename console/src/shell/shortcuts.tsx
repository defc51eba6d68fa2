import { type ReactNode, useEffect, useState } from 'react';
import { Dialog } from '../ui/dialog.tsx';
import { IconButton } from '../ui/icon.tsx';
import { MENU } from './pages.ts';
import { go, linkTo } from './place.ts';

const SHORTCUTS: readonly [keys: string[], meaning: string][] = [
  ...MENU.map(({ shortcut, label }): [string[], string] => [['g', shortcut], `Go to ${label}`]),
  [['/'], 'Search, or look up a key'],
  [['j'], 'Next change'],
  [['k'], 'Previous change'],
  [['Enter'], 'Open the timeline of the change’s key'],
  [['?'], 'Show this list'],
];

/** Listens for the shortcuts, and offers their list. */
export function Shortcuts(): ReactNode {
  const [isOpen, setOpen] = useState(false);

  useEffect(() => {
    let previous = '';
    const onKey = (event: KeyboardEvent): void => {
      const isTyping = (event.target as Element).closest('input:not([type=checkbox], [type=file]), select, dialog');
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const { key } = event;
      const entry = previous === 'g' ? MENU.find(({ shortcut }) => shortcut === key) : undefined;
      previous = key;
      if (entry) go(linkTo(entry.page));
      else if (key === '?') setOpen(true);
      else if (key === '/' && focus('main input[type=search]')) event.preventDefault();
      else if (key === 'j' || key === 'k') focus('main [role=listbox]');
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);

  return (
    <>
      <IconButton icon="keyboard" label="Keyboard shortcuts" className="wide-only" onClick={() => setOpen(true)} />
      {isOpen && (
        <Dialog title="Keyboard shortcuts" closeLabel="Close" onClose={() => setOpen(false)}>
          <dl className="shortcuts">
            {SHORTCUTS.map(([keys, meaning]) => (
              <div key={meaning}>
                <dt>{meaning}</dt>
                <dd>
                  {keys.map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}

function focus(selector: string): boolean {
  const element = document.querySelector<HTMLElement>(selector);
  element?.focus();
  return element !== null;
}
