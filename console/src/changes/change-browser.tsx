import { type ReactNode, useEffect, useMemo, useState, useSyncExternalStore } from 'react';
import { timelineLink } from '../keys/key-link.tsx';
import { go, linkWith, replacePlace, usePlace } from '../shell/place.ts';
import { Dialog } from '../ui/dialog.tsx';
import { ProblemNote } from '../ui/note.tsx';
import { OP_LABELS } from '../ui/ops.tsx';
import { useMedia } from '../ui/use-media.ts';
import { count } from '../ui/words.ts';
import { ChangeDetail } from './change-detail.tsx';
import { ChangeList } from './change-list.tsx';
import { type ChangeSource, ChangeWindow } from './change-window.ts';
import type { ChangeFilter, Extent } from './filter.ts';

/** Browsers limit how often the address may change, and a held key moves faster than that. */
const ADDRESS_PAUSE_MS = 300;

interface ChangeBrowserProps extends ChangeFilter, Extent {
  source: ChangeSource;
  collection?: string;
}

/** The list of changes, and the selected one in full: beside the list or, where there is no room, over it. */
export function ChangeBrowser({ source, op, field, total, start, collection }: ChangeBrowserProps): ReactNode {
  const changes = useMemo(
    () => new ChangeWindow(source, { op, field }, { total, start }),
    [source, op, field, total, start],
  );
  useSyncExternalStore(changes.subscribe, changes.version);
  const [chosen, select] = useSelection();
  const selected = Math.max(0, Math.min(chosen, changes.total - 1));
  const change = changes.at(selected);
  const hasRoom = useMedia('(min-width: 64rem)');
  const [isOpen, setOpen] = useState(false);

  const detail = change && <ChangeDetail key={selected} change={change} collection={collection} />;
  const onEnter = (): void => {
    if (!hasRoom) setOpen(true);
    else if (change && collection !== undefined) go(timelineLink(collection, change.key));
  };

  if (changes.problem) return <ProblemNote problem={changes.problem} onRetry={changes.retry} />;
  if (changes.total === 0) return <p className="quiet">No change passes this filter.</p>;
  return (
    <div className="change-browser">
      <ChangeList
        changes={changes}
        selected={selected}
        field={field}
        onSelect={select}
        onPress={() => setOpen(!hasRoom)}
        onEnter={onEnter}
      />
      {hasRoom && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <section className="change-detail" aria-label="Selected change" tabIndex={0}>
          {detail}
        </section>
      )}
      {!hasRoom && isOpen && change && (
        <Dialog title={OP_LABELS[change.op]} closeLabel="Close" onClose={() => setOpen(false)}>
          <div className="change-detail">{detail}</div>
        </Dialog>
      )}
      <p className="change-foot">
        <span>
          Change {count(selected + 1)} of {count(changes.total)}
          {changes.reach < changes.total && '. The list grows as you scroll.'}
        </span>
        <span className="wide-only">
          <kbd>j</kbd> <kbd>k</kbd> to move
        </span>
      </p>
    </div>
  );
}

/** The selected index. The address follows it, as `at`, counted from 1. */
function useSelection(): [number, (index: number) => void] {
  const inAddress = (Number.parseInt(usePlace().params.at ?? '', 10) || 1) - 1;
  const [moved, setMoved] = useState<number>();
  useEffect(() => {
    if (moved === undefined) return;
    const timer = setTimeout(() => {
      replacePlace(linkWith({ at: moved + 1 }));
      setMoved(undefined);
    }, ADDRESS_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [moved]);
  return [moved ?? inAddress, setMoved];
}
