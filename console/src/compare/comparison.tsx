import { type ReactNode, useMemo, useState } from 'react';
import type { Api } from '../api/client.ts';
import { useConnection } from '../api/connection.ts';
import type { Comparison, FileProfile, Findings } from '../api/types.ts';
import { useLoad } from '../api/use-load.ts';
import type { ChangeSource } from '../changes/change-window.ts';
import { ChangesPanel } from '../changes/changes-panel.tsx';
import { passes } from '../changes/filter.ts';
import { ProblemNote } from '../ui/note.tsx';
import { Empty, Waiting } from '../ui/states.tsx';
import { FieldPicker } from './field-picker.tsx';

/** The service stores nothing, so each further page means sending both files again. */
const PAGE_SIZE = 10_000;

export type FilePair = Record<'old' | 'new', File>;

/** The choice of a key, and the difference under it. It starts with the likeliest key. */
export function FileComparison({
  files,
  profile: { fields, keys },
}: {
  files: FilePair;
  profile: FileProfile;
}): ReactNode {
  const { api } = useConnection();
  const [key, setKey] = useState(keys[0] ?? []);
  const [ignore, setIgnore] = useState<string[]>([]);
  const { data, problem, pending, reload } = useLoad(
    useMemo(
      () => (key.length > 0 ? (signal: AbortSignal) => compare(api, files, { key, ignore }, signal) : undefined),
      [api, files, key, ignore],
    ),
  );
  return (
    <>
      <div className="card pickers">
        <FieldPicker label="Key" fields={fields} suggestions={keys} chosen={key} onChoose={setKey} />
        <FieldPicker label="Ignore" fields={fields} chosen={ignore} onChoose={setIgnore} />
      </div>
      {key.length === 0 && (
        <Empty icon="search" title="Choose a key">
          The key is the field, or the few fields together, by which a record is recognized in both files.
        </Empty>
      )}
      {pending && <Waiting>Comparing…</Waiting>}
      {problem && <ProblemNote problem={problem} onRetry={reload} />}
      {data && <ChangesPanel findings={data.findings} source={data.source} />}
    </>
  );
}

async function compare(
  api: Api,
  files: FilePair,
  options: { key: string[]; ignore: string[] },
  signal: AbortSignal,
): Promise<{ findings: Findings; source: ChangeSource }> {
  const first = await api.upload<Comparison>('diff', { ...options, limit: PAGE_SIZE }, files, signal);
  const read: ChangeSource['read'] = async (query, signal) => {
    const from = Number(query.cursor ?? 0);
    if (from >= first.changes.length && first.next !== null)
      return api.upload('diff', { ...options, ...query }, files, signal);
    const rest = first.changes.slice(from);
    const places = rest.flatMap((change, place) => (passes(change, query) ? [place] : []));
    const following = places[query.limit];
    const changes = places.slice(0, query.limit).map((place) => rest[place]!);
    return { changes, next: following === undefined ? first.next : String(from + following) };
  };
  return { findings: first.summary, source: { pageSize: PAGE_SIZE, read } };
}
