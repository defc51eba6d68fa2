import type { Host } from './host.ts';
import type { Store } from './store.ts';

// A claim gives one process, of all that share a store, the right to do a named piece of work for a while.

export interface Claim {
  name: string;
  /** The run that does the work. */
  run: string;
  /** When it lapses unless renewed, in milliseconds since the epoch. */
  until: number;
}

/** `taken`: another process has dealt with this slot. `busy`: the work is still under way from before. */
export type ClaimOutcome = 'claimed' | 'taken' | 'busy';

interface ClaimRow {
  name: string;
  /** The run and its process, as a JSON pair. */
  holder: string;
  slot: number;
  until_at: number;
}

const COLUMNS = ['name', 'holder', 'slot', 'until_at'];
const SELECT = `SELECT ${COLUMNS.join(', ')} FROM claims`;

/**
 * `slot` is the time that a schedule named. Each slot is granted at most once, and one that finds the work busy is
 * used up, so that a slower replica does not start it a moment later.
 */
export function takeClaim(store: Store, host: Host, claim: Claim, slot?: number): Promise<ClaimOutcome> {
  return store.write({ lock: 'claims' }, async (sql) => {
    const row = await sql.get<ClaimRow>(`${SELECT} WHERE name = ?`, claim.name);
    if (row && slot !== undefined && slot <= row.slot) return 'taken';
    const busy = row !== undefined && runOf(row, host) !== undefined;
    const [holder, until] = busy ? [row.holder, row.until_at] : [holderOf(claim, host), claim.until];
    await sql.insert('claims', COLUMNS, [[claim.name, holder, slot ?? row?.slot ?? 0, until]], 1);
    return busy ? 'busy' : 'claimed';
  });
}

/** Moves the claim's end; an `until` of 0 frees it. False if it has passed to another holder. */
export async function moveClaim(store: Store, host: Host, claim: Claim): Promise<boolean> {
  const update = 'UPDATE claims SET until_at = ? WHERE name = ? AND holder = ?';
  const holder = holderOf(claim, host);
  return (await store.write({ lock: 'claims' }, (sql) => sql.run(update, claim.until, claim.name, holder))) > 0;
}

/** The run of each claim that is in force, by the claim's name. */
export async function listClaims(store: Store, host: Host): Promise<Map<string, string>> {
  const rows = await store.read((sql) => sql.all<ClaimRow>(`${SELECT} WHERE until_at > ?`, host.now()));
  const runs = new Map<string, string>();
  for (const row of rows) {
    const run = runOf(row, host);
    if (run !== undefined) runs.set(row.name, run);
  }
  return runs;
}

function holderOf({ run }: Claim, host: Host): string {
  return JSON.stringify([run, host.holder()]);
}

/** Undefined if the claim has lapsed, or its process is known to be gone. */
function runOf(row: ClaimRow, host: Host): string | undefined {
  const [run, holder]: [string, string] = JSON.parse(row.holder);
  return row.until_at > host.now() && !host.isDead(holder) ? run : undefined;
}
