import type { Difference } from '../../core/compare.ts';
import type { Model, Value } from '../../core/value.ts';
import { cellText } from '../csv-line.ts';
import { ABSENT, displayDifference, fromDifference, sharedEnds } from '../shown-change.ts';
import { type Html, html } from './page.ts';

const LONGEST = 1000;
/** Longer texts wrap. */
const LONG = 50;

function shorten(text: string): string {
  return text.length > LONGEST ? `${text.slice(0, LONGEST).toWellFormed()}…` : text;
}

export function valueCell(value: Value | undefined): Html {
  if (value === null) return html`<td><i>null</i></td>`;
  const text = shorten(cellText(value));
  return text.length > LONG ? html`<td class="long">${text}</td>` : html`<td>${text}</td>`;
}

/** The old value over the new one, with the part that differs marked, for each difference inside one field. */
export function changedCell(differences: readonly Difference[], model: Model): Html {
  let isLong = false;
  const parts = differences.map((difference) => {
    const [before, after] = fromDifference(...displayDifference(difference, model), LONGEST).map(shorten) as [
      string,
      string,
    ];
    const [start, end] = before === ABSENT || after === ABSENT ? [0, 0] : sharedEnds(before, after);
    const marked = (text: string): Html => {
      if (text === ABSENT) return html`<i>${text}</i>`;
      const middle = text.slice(start, text.length - end);
      return html`${text.slice(0, start)}${middle && html`<mark>${middle}</mark>`}${text.slice(text.length - end)}`;
    };
    isLong ||= before.length > LONG || after.length > LONG;
    const inside = difference.path.slice(difference.field.length + 1);
    return html`${inside && html`<small>${inside}</small>`}<del>${marked(before)}</del><ins>${marked(after)}</ins>`;
  });
  return html`<td class="${isLong ? 'changed long' : 'changed'}">${parts}</td>`;
}
