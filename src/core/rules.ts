/** Which differences count. A field is named by its exact name or, failing that, by a dotted path. */
export interface Rules {
  /** Fields whose differences never count. */
  ignore?: readonly string[];
  /** The only fields whose differences count. */
  only?: readonly string[];
  /** A rule, or several, for each field: `number`, `date`, `instant`, `set`, `ignore-case` or `empty-as-null`. */
  as?: Readonly<Record<string, string | readonly string[]>>;
  /** Old column names with their new ones. */
  rename?: Readonly<Record<string, string>>;
  /** In tables, let surrounding white space and Unicode form count. */
  exact?: boolean;
}
