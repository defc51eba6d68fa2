import type { Notice } from '../../core/notice.ts';
import { formatCount, plural } from '../../core/text.ts';
import { statedCount, type Tail } from './footer.ts';
import { excerpt } from './shape.ts';
import { resemblesTotals } from './totals.ts';

/** What there is to say about a table whose last `length` rows were taken for a footer. */
export function footerNotices(input: string, { rows, above }: Pick<Tail, 'rows' | 'above'>, length: number): Notice[] {
  const [kept, footer] = [rows.slice(0, rows.length - length), rows.slice(rows.length - length)];
  const records = above + kept.length;
  const notices: Notice[] = [];
  if (footer[0]) {
    const message =
      `${input}, line ${footer[0].line}: skipped ${plural(length, 'row')} of totals or notes, starting with ` +
      `${excerpt(footer[0])}. Set "footerRows" in a --profile to ${length} to confirm that, or to 0 to read records there.`;
    notices.push({ code: 'footer-rows', message });
  }
  const count = footer.find((row) => (statedCount(row) ?? 0) > records);
  if (count) {
    const message =
      `${input}, line ${count.line} says ${excerpt(count)}, but ${formatCount(records)} stand above it. ` +
      'Records that are missing count as deleted: fetch the input again, or pass --partial.';
    notices.push({ code: 'footer-count', message });
  }
  const totals = kept.find(resemblesTotals);
  if (totals) {
    const message =
      `${input}, line ${totals.line}: ${excerpt(totals)} looks like totals, but was read as a record. ` +
      'Export without such rows, or set "footerRows" in a --profile to the number of last rows that are no records.';
    notices.push({ code: 'totals-as-record', message });
  }
  return notices;
}
