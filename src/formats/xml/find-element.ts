import { StringDecoder } from 'node:string_decoder';
import type { FormatContext } from '../format-reader.ts';
import type { InputWindow } from '../input/window.ts';
import { RecordPathErrors } from '../record-path.ts';
import { withoutPrefix } from './names.ts';
import { Outline, outermost, type Place } from './outline.ts';
import { createParser } from './syntax.ts';

const SURVEY_STEP = 64 * 1024;
/** How far into a document its records must start to be found unaided. */
const SURVEY_BYTES = 4 * 1024 * 1024;

const pathsOf = (places: readonly Place[]): string[] => places.map((place) => place.path);

/**
 * Decides which element is the record: the one at the given path, else the outermost that has the key, else the
 * outermost that repeats. It chooses from the document's start, and checks the choice against the rest at the end.
 */
export class ElementFinder {
  /** Names without prefixes. Undefined if no element will do. */
  path: string | undefined;
  readonly #context: FormatContext;
  readonly #errors: RecordPathErrors;
  readonly #given: boolean;
  #keyParts = 0;

  constructor(input: string, records: string | undefined, context: FormatContext) {
    this.#context = context;
    this.#errors = new RecordPathErrors(input);
    this.#given = records !== undefined;
    this.path = records?.split('/').filter(Boolean).map(withoutPrefix).join('/');
  }

  /** Reads ahead until the records show. Faults are left to the walk that follows, which knows their lines. */
  async survey(input: InputWindow): Promise<void> {
    if (this.#given) return;
    const outline = new Outline(this.#context.key);
    const parser = createParser();
    let sound = true;
    parser.on('error', () => {
      sound = false;
    });
    parser.on('opentag', ({ name, attributes }) => outline.enter(name, attributes));
    parser.on('closetag', () => outline.leave());
    parser.on('text', (text) => outline.text(text));
    parser.on('cdata', (text) => outline.text(text));

    const decoder = new StringDecoder();
    for (let at = 0; at < SURVEY_BYTES && !this.#isSettled(outline); at += SURVEY_STEP) {
      if (input.bytes.length < at + SURVEY_STEP) await input.fill(2 * at + SURVEY_STEP);
      if (at >= input.bytes.length) break;
      parser.write(decoder.write(input.bytes.subarray(at, at + SURVEY_STEP)));
    }
    const candidates = this.#candidates(outline);
    if (candidates.length > 1 && sound) throw this.#errors.ambiguous(pathsOf(candidates));
    if (candidates.length === 0) return;
    this.path = candidates[0]!.path;
    this.#keyParts = outline.keyParts(candidates[0]!);
  }

  /** `rest` is the whole document but for the records, of which there were `count`. */
  finish(rest: Outline, count: number): void {
    if (this.path === undefined) this.#explainNone(rest);
    else if (!this.#given) this.#checkRivals(rest, this.path);
    else if (count === 0) this.#checkEmpty(rest, this.path);
  }

  #isSettled(outline: Outline): boolean {
    if (outline.depth > this.#context.limits.nesting) return true;
    const likely = this.#context.key.length === 0 ? outline.lists() : outline.keyed();
    return likely.length > 0 && outermost(likely).some((place) => place.repeats);
  }

  #candidates(outline: Outline): Place[] {
    const keyed = outline.keyed();
    if (keyed.length === 0) {
      const lists = outermost(outline.lists());
      const takesSingle = lists.length === 0 && this.#context.key.length === 0;
      return takesSingle ? outermost(outline.singles()) : lists;
    }
    // One order with its lines looks just like one batch with its orders, so both stay candidates.
    const outer = outermost(keyed);
    const repeating = outermost(keyed, (place) => place.repeats).filter((place) => place.repeats);
    if (repeating.length === 0) return outer;
    const wrappers = outer.filter((place) => repeating.some(({ path }) => path.startsWith(`${place.path}/`)));
    return [...wrappers, ...repeating];
  }

  #checkRivals(rest: Outline, path: string): void {
    const isAbove = (place: Place): boolean => path.startsWith(`${place.path}/`);
    const others =
      this.#keyParts > 0
        ? outermost(rest.keyed(this.#keyParts), (place) => place.repeats)
        : outermost(rest.lists().filter((place) => !isAbove(place)));
    const rivals = others.filter((place) => place.repeats);
    if (rivals.length > 0) throw this.#errors.ambiguous([path, ...pathsOf(rivals)]);
    const passedOver = this.#keyParts > 0 ? others : rest.singles().filter(isAbove);
    if (passedOver.length > 0) this.#context.notice(this.#errors.passedOver(path, pathsOf(passedOver)));
  }

  /** A path that matches nothing means no records only if its parent is there and nothing else looks like records. */
  #checkEmpty(rest: Outline, path: string): void {
    const parent = rest.places.find((place) => place.path === path.slice(0, Math.max(0, path.lastIndexOf('/'))));
    const siblings = [...(parent?.children.values() ?? [])].filter((place) => place.fields.size > 0);
    const likely = this.#context.key.length === 0 ? siblings : rest.keyed();
    const inside = [...likely, ...rest.lists()].filter((place) => place.path.startsWith(`${parent?.path}/`));
    if (parent !== undefined && inside.length === 0 && !(parent.repeats && rest.keyParts(parent) > 0)) return;
    const candidates = [...new Set([...rest.keyed(), ...rest.lists(), ...outermost(rest.singles())])];
    throw this.#errors.wrong(path, pathsOf(candidates));
  }

  #explainNone(rest: Outline): void {
    const { key } = this.#context;
    const root = rest.places[0]!;
    const late = this.#candidates(rest);
    if (late.length > 0 || rest.keyParts(root) > 0) throw this.#errors.unsure(pathsOf(late.length > 0 ? late : [root]));
    if (rest.hasEmptyList()) return;
    const singles = outermost(rest.singles());
    if (singles.length === 0) throw this.#errors.none('repeating element');
    throw this.#errors.keyless(key, pathsOf(singles), [...singles[0]!.fields]);
  }
}
