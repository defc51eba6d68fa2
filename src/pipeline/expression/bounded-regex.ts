import { createContext, Script } from 'node:vm';
import { codeOf } from '../../core/errors.ts';

/** Matching that cannot take more steps than this needs no watchdog, which costs a thread for each match. */
const HARMLESS_STEPS = 1e8;

const script = new Script('match()');
let sandbox: { match?: () => RegExpExecArray | null } | undefined;

/**
 * A `RegexEngine` for JSONata, whose own time limit cannot interrupt a match that backtracks without end.
 * Past `limitMs` a match throws JSONata's timeout error.
 */
export function boundedRegex(limitMs: number): RegExpConstructor {
  class BoundedRegex {
    lastIndex = 0;
    readonly #regex: RegExp;

    constructor(regex: RegExp) {
      this.#regex = new RegExp(regex);
    }

    exec(text: string): RegExpExecArray | null {
      const regex = this.#regex;
      regex.lastIndex = this.lastIndex;
      const harmless = mostSteps(regex.source, String(text).length) < HARMLESS_STEPS;
      const match = harmless ? regex.exec(text) : watched(() => regex.exec(text), limitMs);
      this.lastIndex = regex.lastIndex;
      return match;
    }
  }
  return BoundedRegex as unknown as RegExpConstructor;
}

/** A generous bound: a repeated group may be exponential, and each other repetition or choice multiplies the work. */
function mostSteps(source: string, length: number): number {
  if (/\)[*+{]/.test(source)) return Number.POSITIVE_INFINITY;
  const count = (pattern: RegExp): number => source.match(pattern)?.length ?? 0;
  return (length + 1) ** (1 + count(/[*+{]/g)) * 2 ** count(/[?|]/g);
}

function watched(match: () => RegExpExecArray | null, timeout: number): RegExpExecArray | null {
  sandbox ??= createContext({});
  sandbox.match = match;
  try {
    return script.runInContext(sandbox, { timeout });
  } catch (error) {
    throw codeOf(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT' ? { code: 'D1012', value: timeout } : error;
  }
}
