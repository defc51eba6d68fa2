import type { ReactNode } from 'react';
import { visible } from '../values/text.ts';

interface FieldPickerProps {
  label: string;
  /** The fields that can be added. */
  fields: readonly string[];
  /** Ready choices, each of one or more fields. */
  suggestions?: readonly string[][];
  chosen: string[];
  onChoose(fields: string[]): void;
}

/** Chooses a list of fields: a suggested one at a click, or any, field by field. */
export function FieldPicker({ label, fields, suggestions = [], chosen, onChoose }: FieldPickerProps): ReactNode {
  const isChosen = (choice: string[]): boolean => JSON.stringify(choice) === JSON.stringify(chosen);
  const chip = (choice: string[], isPressed: boolean, result: string[]): ReactNode => (
    <button
      key={JSON.stringify(choice)}
      type="button"
      className="chip"
      aria-pressed={isPressed}
      onClick={() => onChoose(result)}
    >
      <span className="clip">{visible(choice.join(' + '))}</span>
    </button>
  );
  const without = (field: string): string[] => chosen.filter((other) => other !== field);
  return (
    <fieldset className="chips">
      <legend>{label}</legend>
      {suggestions.map((choice) => chip(choice, isChosen(choice), isChosen(choice) ? [] : choice))}
      {!suggestions.some(isChosen) && chosen.map((field) => chip([field], true, without(field)))}
      <select
        aria-label={`Add a field to ${label}`}
        value=""
        onChange={({ target }) => onChoose([...chosen, fields[Number(target.value)]!])}
      >
        <option value="">Add a field…</option>
        {fields.map(
          (field, place) =>
            !chosen.includes(field) && (
              <option key={field} value={place}>
                {visible(field)}
              </option>
            ),
        )}
      </select>
    </fieldset>
  );
}
