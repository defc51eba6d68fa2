import type { ReactNode } from 'react';
import { type Value, writeJson } from '../api/json.ts';
import { linkTo } from '../shell/place.ts';
import { keyText, shorten } from '../values/text.ts';

export function timelineLink(collection: string, key: Value): string {
  return linkTo('key', { collection, key: writeJson(key) });
}

export function KeyLink({ collection, value }: { collection: string; value: Value }): ReactNode {
  return (
    <a className="change-key" href={timelineLink(collection, value)}>
      {shorten(keyText(value), 80)}
    </a>
  );
}
