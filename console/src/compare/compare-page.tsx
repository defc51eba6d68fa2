import { type ReactNode, useEffect, useMemo, useState } from 'react';
import { useConnection } from '../api/connection.ts';
import type { FileProfile } from '../api/types.ts';
import { useLoad } from '../api/use-load.ts';
import { linkTo, replacePlace } from '../shell/place.ts';
import { IconButton } from '../ui/icon.tsx';
import { ProblemNote } from '../ui/note.tsx';
import { Page } from '../ui/page.tsx';
import { Waiting } from '../ui/states.tsx';
import { FileComparison, type FilePair } from './comparison.tsx';
import { DropZone } from './drop-zone.tsx';

export function ComparePage(): ReactNode {
  const { api } = useConnection();
  const [files, setFiles] = useState<Partial<FilePair>>({});
  const pair = useMemo(() => files.old && files.new && { old: files.old, new: files.new }, [files]);
  // A file that is empty suggests no key.
  const sample = files.new?.size === 0 ? files.old : files.new;
  const profile = useLoad(
    useMemo(
      () => sample && ((signal: AbortSignal) => api.upload<FileProfile>('profile', {}, { file: sample }, signal)),
      [api, sample],
    ),
  );

  // Left to itself, the browser would leave the console to show a file that was dropped beside a zone.
  useEffect(() => {
    const stop = new AbortController();
    for (const type of ['dragover', 'drop'])
      addEventListener(type, (event) => event.preventDefault(), { signal: stop.signal });
    return () => stop.abort();
  }, []);

  const choose = (chosen: Partial<FilePair>): void => {
    setFiles({ ...files, ...chosen });
    replacePlace(linkTo('compare'));
  };
  const take = (side: keyof FilePair, given: File[]): void => {
    const [older, newer] = given.toSorted((a, b) => a.lastModified - b.lastModified || a.name.localeCompare(b.name));
    choose(newer ? { old: older, new: newer } : { [side]: older });
  };

  return (
    <Page
      title="Compare two files"
      about="CSV and other delimited text, JSON, JSON Lines, XML or Excel. Nothing is stored."
    >
      <div className="drop-zones">
        <DropZone label="Old file" file={files.old} onFiles={(given) => take('old', given)} />
        <IconButton icon="swap" label="Swap old and new" onClick={() => choose({ old: files.new, new: files.old })} />
        <DropZone label="New file" file={files.new} onFiles={(given) => take('new', given)} />
      </div>
      {profile.problem && <ProblemNote problem={profile.problem} onRetry={profile.reload} />}
      {pair && profile.pending && <Waiting>Looking for a key…</Waiting>}
      {pair && profile.data && <FileComparison files={pair} profile={profile.data} />}
    </Page>
  );
}
