import { urlSecrets } from '../../connectors/secrets.ts';
import { type Fields, getField, isFields, setField, type Value } from '../../core/value.ts';
import type { Path } from '../issues.ts';
import type { Loading } from './loading.ts';
import type { YamlFile } from './yaml-file.ts';

const REFERENCE = /\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|AUTH/i;

export interface Expanded {
  readonly value: Value;
  /** The places that name a variable which is not set. */
  readonly holes: Path[];
}

/** Replaces `${NAME}` and `${NAME:-default}` in every text of what stands at `at`. `$${NAME}` stays `${NAME}`. */
export function expandVariables(value: Value, file: YamlFile, at: Path, loading: Loading): Expanded {
  const holes: Path[] = [];
  const expandText = (text: string, path: Path): string =>
    text.replace(REFERENCE, (whole, escaped: string, name: string, fallback: string | undefined, offset: number) => {
      if (escaped) return whole.slice(1);
      const given = getField(loading.variables, name);
      if (given && SECRET_NAME.test(name)) loading.secrets.add(given);
      const found = fallback === undefined ? given : given || fallback;
      if (found !== undefined) return found;
      file.report({ path: [...at, ...path], offset }, `The environment variable ${name} is not set.`, loading.missing);
      holes.push(path);
      return whole;
    });
  const expand = (inner: Value, path: Path): Value => {
    if (typeof inner === 'string') {
      const text = expandText(inner, path);
      for (const secret of urlSecrets(text)) loading.secrets.add(secret);
      return text;
    }
    if (Array.isArray(inner)) return inner.map((member, index) => expand(member, [...path, index]));
    if (!isFields(inner)) return inner;
    const copy: Fields = {};
    for (const [name, member] of Object.entries(inner)) setField(copy, name, expand(member, [...path, name]));
    return copy;
  };
  return { value: expand(value, []), holes };
}
