/** Something worth knowing that did not stop the run. The message names the option that settles it, if one does. */
export interface Notice {
  /** Stable, in kebab case. */
  code: string;
  message: string;
}
