import { getField, setField } from '../../core/value.ts';

/** The namespaces in scope, by prefix. The default namespace has the empty prefix. */
export type Scope = Readonly<Record<string, string>>;

export type Attributes = Readonly<Record<string, string>>;

export function isDeclaration(attribute: string): boolean {
  return attribute === 'xmlns' || attribute.startsWith('xmlns:');
}

/** The scope inside an element: `outer` itself, unless the element declares a namespace. */
export function scopeWithin(outer: Scope, attributes: Attributes): Scope {
  let inner: Record<string, string> | undefined;
  for (const name in attributes) {
    if (!isDeclaration(name)) continue;
    inner ??= { ...outer };
    setField(inner, name.slice('xmlns:'.length), attributes[name]!);
  }
  return inner ?? outer;
}

/** The namespace of a name with a declared prefix. `xml:`, which cannot be respelled, counts as part of the name. */
export function namespaceOf(name: string, scope: Scope): string | undefined {
  const colon = name.indexOf(':');
  return colon <= 0 || name.startsWith('xml:') ? undefined : getField(scope, name.slice(0, colon));
}

export function withoutPrefix(name: string): string {
  return name.slice(name.indexOf(':') + 1);
}
