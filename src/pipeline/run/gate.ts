/** Lets a fixed number through at a time, first come first served. */
export class Gate {
  readonly #places: number;
  #free: number;
  readonly #waiting: (() => void)[] = [];

  constructor(places: number) {
    this.#places = places;
    this.#free = places;
  }

  /** Whether so many wait that no place will stand empty if the next ones come a little later. */
  get isCrowded(): boolean {
    return this.#waiting.length > this.#places / 4;
  }

  /** Gives nothing to wait for if a place is free. */
  enter(): Promise<void> | undefined {
    if (this.#free === 0) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#free--;
    return undefined;
  }

  /** Holds a place for the length of `work`. */
  async pass<T>(work: () => Promise<T>): Promise<T> {
    const place = this.enter();
    if (place) await place;
    try {
      return await work();
    } finally {
      this.leave();
    }
  }

  readonly leave = (): void => {
    const next = this.#waiting.shift();
    if (next) next();
    else this.#free++;
  };
}
