/** A way to read text that has several spellings for one value. Text that it cannot read stands for itself. */
export interface Spelling {
  /** The rule with its arguments in one form. Stored, where it applies to a key. */
  readonly identity: string;
  /** Why it cannot apply to a key, if it cannot. */
  readonly unfitForKeys?: string | undefined;
  equal(a: string, b: string): boolean;
  /** One text for all spellings of a value, which is part of the stored key format. Throws `AmbiguousText`. */
  canonical(text: string): string;
}

/** Text with two readings. The message is a predicate, such as "can be read day first or month first". */
export class AmbiguousText extends Error {
  readonly hint: string;

  constructor(message: string, hint: string) {
    super(message);
    this.hint = hint;
  }
}

/** A rule's argument is none that it takes. The message says which it does. */
export class BadArgument extends Error {}
