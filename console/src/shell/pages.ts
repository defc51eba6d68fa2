import type { ComponentType } from 'react';
import { CollectionPage } from '../collections/collection-page.tsx';
import { CollectionsPage } from '../collections/collections-page.tsx';
import { ComparePage } from '../compare/compare-page.tsx';
import { FailuresPage } from '../keys/failures-page.tsx';
import { KeyPage } from '../keys/key-page.tsx';
import { PipelinesPage } from '../pipelines/pipelines-page.tsx';
import { HeldPage } from '../runs/held-page.tsx';
import { RunPage } from '../runs/run-page.tsx';
import { RunsPage } from '../runs/runs-page.tsx';
import type { PageName } from './place.ts';

interface PageEntry {
  View: ComponentType;
  /** The entry of the menu that it belongs to. */
  section: PageName;
  /** The parameters that say what it shows. Without one there is no such page. */
  needs?: string[];
}

export const PAGES: Record<PageName, PageEntry> = {
  collections: { View: CollectionsPage, section: 'collections' },
  collection: { View: CollectionPage, section: 'collections', needs: ['collection'] },
  key: { View: KeyPage, section: 'collections', needs: ['collection', 'key'] },
  runs: { View: RunsPage, section: 'runs' },
  run: { View: RunPage, section: 'runs', needs: ['run'] },
  held: { View: HeldPage, section: 'held' },
  failures: { View: FailuresPage, section: 'failures' },
  pipelines: { View: PipelinesPage, section: 'pipelines' },
  compare: { View: ComparePage, section: 'compare' },
};

/** `shortcut` is the key to press after `g`. */
export const MENU: readonly { page: PageName; label: string; shortcut: string }[] = [
  { page: 'collections', label: 'Collections', shortcut: 'c' },
  { page: 'runs', label: 'Runs', shortcut: 'r' },
  { page: 'held', label: 'Held', shortcut: 'h' },
  { page: 'failures', label: 'Failures', shortcut: 'f' },
  { page: 'pipelines', label: 'Pipelines', shortcut: 'p' },
  { page: 'compare', label: 'Compare', shortcut: 'd' },
];
