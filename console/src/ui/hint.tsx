import { Fragment, type ReactNode } from 'react';

/** The service's advice, with the commands and options in it set as code. */
export function Hint({ children }: { children: string }): ReactNode {
  return children.split(/(`[^`]+`|(?<=^|\s)--[a-z][a-z-]*)/).map((part, place) => (
    // biome-ignore lint/suspicious/noArrayIndexKey: the parts of a sentence keep their order.
    <Fragment key={place}>{place % 2 === 1 ? <code>{part.replaceAll('`', '')}</code> : part}</Fragment>
  ));
}
