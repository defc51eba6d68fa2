import type { Notice } from '../../core/notice.ts';
import { escapeControls } from '../../core/text.ts';
import type { PassedOver } from '../../formats/source.ts';
import { seedFor, sharedKernel } from '../../ledger/kernel.ts';
import { USER } from '../../ledger/key-table.ts';
import { describeKey } from './bad-records.ts';
import { isUnseen } from './deletes.ts';
import { identify } from './identify.ts';
import { SKIPPED } from './inspector.ts';
import type { ScanState } from './state.ts';

/** A row that was taken for a footer may be a record after all, so a key that it shows is not deleted. */
export function spareFooterKeys(scan: ScanState, rows: readonly PassedOver[]): Notice[] {
  const { table, secret } = scan.ground;
  const [keySeed, digest] = [seedFor(secret, 'key'), new Uint32Array(4)];
  return rows.flatMap((raw) => {
    const { parts } = identify(raw, scan.judge.key, []);
    if (!parts) return [];
    sharedKernel().digestKey(keySeed, parts, digest, 0);
    const row = table.find(digest, 0);
    if (row < 0 || !isUnseen(table.rows, row)) return [];
    table.rows[row + USER] = SKIPPED;
    scan.matched++;
    const message =
      `${escapeControls(raw.input)}, line ${raw.line} was taken for a footer, but its key ${describeKey(parts.length === 1 ? parts[0] : parts)} ` +
      'is known as a record, and was neither updated nor deleted. If it is one, set "footerRows" in a --profile to 0.';
    return [{ code: 'footer-key', message }];
  });
}
