import type { ReactNode } from 'react';
import { parseJson, type Value } from '../api/json.ts';
import type { Collection } from '../api/types.ts';
import { go } from '../shell/place.ts';
import { timelineLink } from './key-link.tsx';

/** Opens the timeline of a key that is typed in, a box for each of its fields. */
export function KeyFinder({ collection: { name, key } }: { collection: Collection }): ReactNode {
  const labels = key.length === 0 ? ['Key, such as 17 or "17"'] : key;
  const find = (form: HTMLFormElement): void => {
    const parts = new FormData(form).getAll('part').map(String);
    const fields = Object.fromEntries(key.map((field, place) => [field, parts[place]!]));
    go(timelineLink(name, key.length === 0 ? itemKeyOf(parts[0]!) : fields));
  };
  return (
    <form
      className="actions key-finder"
      onSubmit={(event) => {
        event.preventDefault();
        find(event.currentTarget);
      }}
    >
      {labels.map((label) => (
        <input
          key={label}
          type="search"
          name="part"
          aria-label={label}
          placeholder={label}
          required={labels.length === 1}
        />
      ))}
      <button type="submit" className="button">
        Find key
      </button>
    </form>
  );
}

/** An item's key has a type, so it is read as JSON if it can be. */
function itemKeyOf(text: string): Value {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}
