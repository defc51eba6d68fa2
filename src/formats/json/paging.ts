import { quote } from '../../core/text.ts';

// The names under which APIs point to the rest of a list, or say where in it a page is.
const NEXT = /[/._](has_?more|has_?next_?page|next(_?(page|records))?(_?(link|url|token|cursor))?)$/i;
const NUMBERS = {
  page: /\/((current_?)?page|page_?(number|no))$/i,
  pages: /\/(total_?pages|page_?count|last_?page|pages)$/i,
  total: /\/total(_?(count|size|results|records|items|elements|entries))?$/i,
  window: /\/(start_?(at|index)|offset|limit|max_?results|per_?page|page_?size)$/i,
};

/** Watches the values around the records for signs that the input is only one page of a list. */
export class Paging {
  #next: string | undefined;
  #numbers: Partial<Record<string, { path: string; value: number }>> = {};

  /** `start` gives the first bytes of the value. A root, whose path is empty, begins another page. */
  saw(path: string, start: () => string): void {
    if (path === '') [this.#next, this.#numbers] = [undefined, {}];
    if (NEXT.test(path)) {
      const saysYes = /^(true|"[^"]|\{\s*")/.test(start());
      this.#next = saysYes ? path : this.#next === path ? undefined : this.#next;
    }
    for (const [name, pattern] of Object.entries(NUMBERS)) {
      const digits = pattern.test(path) && /^\d+(?![\d.])/.exec(start())?.[0];
      if (digits) this.#numbers[name] = { path, value: Number(digits) };
    }
  }

  /** A clause that says why more seems to follow so many records. */
  evidence(records: number): string | undefined {
    if (this.#next !== undefined) return `it has ${quote(this.#next.slice(1))}`;
    const { page, pages, total, window } = this.#numbers;
    // Alone, a total may be an amount.
    if (total && (page || pages || window))
      return total.value > records ? `its ${quote(total.path.slice(1))} is ${total.value}` : undefined;
    // Pages may count from 0.
    return page && pages && Math.max(1, page.value) < pages.value
      ? `its ${quote(pages.path.slice(1))} is ${pages.value}`
      : undefined;
  }
}
