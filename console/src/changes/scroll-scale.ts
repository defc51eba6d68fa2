/** Browsers cut an element off at between 17 and 33 million pixels, which a million rows exceed. */
const TALLEST = 8_000_000;
/** This much at each end is never squeezed, so that scrolling into an end skips no row. */
const MARGIN = 200_000;

/** Maps between a list's true height and the lesser one of the element that scrolls. */
export class ScrollScale {
  readonly height: number;
  readonly #lastOffset: number;
  readonly #lastTop: number;

  constructor(trueHeight: number, viewport: number) {
    this.height = Math.min(trueHeight, TALLEST);
    this.#lastOffset = Math.max(0, trueHeight - viewport);
    this.#lastTop = Math.max(0, this.height - viewport);
  }

  offsetAt(scrollTop: number): number {
    return stretch(scrollTop, this.#lastTop, this.#lastOffset);
  }

  scrollTopAt(offset: number): number {
    return stretch(offset, this.#lastOffset, this.#lastTop);
  }
}

function stretch(place: number, from: number, to: number): number {
  if (from === to || place <= MARGIN) return place;
  if (place >= from - MARGIN) return to - (from - place);
  return Math.round(MARGIN + ((place - MARGIN) * (to - 2 * MARGIN)) / (from - 2 * MARGIN));
}
