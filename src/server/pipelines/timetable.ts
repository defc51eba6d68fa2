import { type CatalogEntry, nextTime } from './catalog.ts';

/** When each scheduled pipeline is next due. */
export class Timetable {
  #rows: { entry: CatalogEntry; due: Date | null }[] = [];

  /** A pipeline whose schedule is as before keeps its time, also if that has just passed. */
  update(entries: readonly CatalogEntry[], now: number): void {
    const identity = ({ file, schedule }: CatalogEntry): string => JSON.stringify([file, schedule]);
    const known = new Map(this.#rows.map(({ entry, due }) => [identity(entry), due]));
    this.#rows = entries.flatMap((entry) =>
      entry.schedule ? [{ entry, due: known.get(identity(entry)) ?? nextTime(entry.schedule, now) }] : [],
    );
  }

  /** Each is due once, for the first time that has passed; further times that passed meanwhile are dropped. */
  takeDue(now: number): { entry: CatalogEntry; due: Date }[] {
    return this.#rows.flatMap((row) => {
      const { entry, due } = row;
      if (due === null || due.getTime() > now) return [];
      row.due = nextTime(entry.schedule!, now);
      return [{ entry, due }];
    });
  }
}
