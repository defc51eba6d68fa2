import type { ReactNode } from 'react';
import { isFields, type Value } from '../api/json.ts';
import type { Explanation } from '../api/types.ts';
import { useQuery } from '../api/use-query.ts';
import { linkTo, usePlace } from '../shell/place.ts';
import { Note } from '../ui/note.tsx';
import { Card, Page } from '../ui/page.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { FieldList } from '../values/field-list.tsx';
import { rowsOfValue } from '../values/field-rows.ts';
import { valueText, visible } from '../values/text.ts';
import { ResendButton } from './resend-button.tsx';
import { Timeline } from './timeline.tsx';

export function KeyPage(): ReactNode {
  const { collection = '', key } = usePlace().params;
  const load = useQuery<Explanation>('explain', { collection, key });
  const { data } = load;
  const isKnown = data && (data.committed !== undefined || data.versions.length + data.pending.length > 0);
  return (
    <Page
      title={data ? titleOf(data.key) : 'Key'}
      trail={[
        { label: 'Collections', link: linkTo('collections') },
        { label: visible(collection), link: linkTo('collection', { collection }) },
      ]}
      about={data?.destinationId !== undefined && `Its id in the destination is ${visible(data.destinationId)}.`}
      tools={isKnown && <ResendButton keys={[data]}>Resend</ResendButton>}
    >
      <Loaded load={load}>
        {(explanation) =>
          isKnown ? (
            <History explanation={explanation} />
          ) : (
            <Empty icon="search" title="The ledger does not know this key">
              It is not in the baseline, and no run that is still kept has met it. Letter case and leading zeros count.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function titleOf(key: Value): string {
  if (!isFields(key)) return `Key ${valueText(key)}`;
  return Object.entries(key)
    .map(([field, part]) => `${visible(field)} ${valueText(part)}`)
    .join(' · ');
}

function History({
  explanation: { collection, committed, pending, versions },
}: {
  explanation: Explanation;
}): ReactNode {
  return (
    <>
      {pending.length > 0 && (
        <Note tone="info">
          <strong>This key is pending.</strong>
          {pending.map((reason) => (
            <p key={reason}>{reason}</p>
          ))}
        </Note>
      )}
      <div className="columns">
        <Card title="Timeline">
          {versions.length > 0 ? (
            <Timeline versions={versions} collection={collection} />
          ) : (
            <p className="quiet">No earlier version is kept.</p>
          )}
        </Card>
        <Card title="Committed value">
          {committed === undefined ? (
            <p className="quiet">Nothing: it was deleted, or has never been delivered.</p>
          ) : (
            <FieldList rows={rowsOfValue(committed)} />
          )}
        </Card>
      </div>
    </>
  );
}
