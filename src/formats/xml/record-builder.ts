import { type Fields, getField, isFields, setField, type Value } from '../../core/value.ts';
import { type Attributes, isDeclaration, namespaceOf, type Scope, scopeWithin, withoutPrefix } from './names.ts';
import type { ElementHandler } from './plain.ts';

const SCHEMA_INSTANCE = 'http://www.w3.org/2001/XMLSchema-instance';
const BLANK = /^[ \t\r\n]*$/;

/** An attribute, a child or a run of text. */
interface Member {
  /** Empty, or `@` for an attribute. */
  mark: string;
  name: string;
  namespace: string;
  value: Value;
}

interface Element {
  name: string;
  namespace: string;
  scope: Scope;
  members: Member[];
  hasChildren: boolean;
  /** The text since the last tag. */
  text: string;
  /** Whether some of that text was CDATA, which makes even blank text count. */
  literal: boolean;
}

/** Makes fields of one element, in the scope of the elements around it. */
export class RecordBuilder implements ElementHandler {
  readonly #scope: Scope;
  readonly #open: Element[] = [];
  #record: Value = null;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Ask once the element is closed. */
  fields(): Fields {
    if (isFields(this.#record)) return this.#record;
    return this.#record ? { '#text': this.#record } : {};
  }

  enter(tag: string, attributes: Attributes): void {
    const parent = this.#open.at(-1);
    if (parent) {
      parent.hasChildren = true;
      endText(parent);
    }
    const scope = scopeWithin(parent?.scope ?? this.#scope, attributes);
    const members: Member[] = [];
    for (const attribute in attributes) {
      if (isDeclaration(attribute)) continue;
      const namespace = namespaceOf(attribute, scope);
      const name = namespace === undefined ? attribute : withoutPrefix(attribute);
      members.push({ mark: '@', name, namespace: namespace ?? '', value: attributes[attribute]! });
    }
    const prefixed = namespaceOf(tag, scope);
    const name = prefixed === undefined ? tag : withoutPrefix(tag);
    const namespace = prefixed ?? scope[''] ?? '';
    this.#open.push({ name, namespace, scope, members, hasChildren: false, text: '', literal: false });
  }

  text(text: string, literal: boolean): void {
    const element = this.#open.at(-1);
    if (element === undefined) return;
    // The indentation around a CDATA section is not part of its text.
    if (literal && !element.literal && isIndentation(element.text)) element.text = '';
    if (literal || !element.literal || !isIndentation(text)) element.text += text;
    element.literal ||= literal;
  }

  leave(): void {
    const element = this.#open.pop()!;
    const value = valueOfElement(element);
    const parent = this.#open.at(-1);
    if (parent) parent.members.push({ mark: '', name: element.name, namespace: element.namespace, value });
    else this.#record = value;
  }
}

function isIndentation(text: string): boolean {
  return text.charCodeAt(0) <= 0x20 && BLANK.test(text) && text.includes('\n');
}

/** Makes a member of the text since the last tag, unless it is only space between elements. */
function endText(element: Element): void {
  const { text, literal, hasChildren, namespace } = element;
  if (text === '') return;
  if (literal || !(hasChildren ? BLANK.test(text) : isIndentation(text))) {
    element.members.push({ mark: '', name: '#text', namespace, value: text });
  }
  element.text = '';
  element.literal = false;
}

function valueOfElement(element: Element): Value {
  const { members, text, literal } = element;
  if (members.length === 0) return literal || !isIndentation(text) ? text : '';
  endText(element);
  if (members.length === 1 && isNil(members[0]!)) return null;

  const clashing = clashingNames(element);
  const fields: Fields = {};
  for (const member of members) {
    const bare = member.mark + member.name;
    const qualified = clashing?.has(bare) && isForeign(member, element);
    const name = qualified ? `${member.mark}{${member.namespace}}${member.name}` : bare;
    const earlier = getField(fields, name);
    if (Array.isArray(earlier)) earlier.push(member.value);
    else setField(fields, name, earlier === undefined ? member.value : [earlier, member.value]);
  }
  return fields;
}

function isNil({ mark, name, namespace, value }: Member): boolean {
  return mark === '@' && name === 'nil' && namespace === SCHEMA_INSTANCE && (value === 'true' || value === '1');
}

function isForeign({ mark, namespace }: Member, parent: Element): boolean {
  return namespace !== (mark === '@' ? '' : parent.namespace);
}

/** The names that members of several namespaces share. Only those need their namespace to stay apart. */
function clashingNames(element: Element): Set<string> | undefined {
  if (!element.members.some((member) => isForeign(member, element))) return undefined;
  const namespaces = new Map<string, string>();
  const clashing = new Set<string>();
  for (const { mark, name, namespace } of element.members) {
    if ((namespaces.get(mark + name) ?? namespace) !== namespace) clashing.add(mark + name);
    namespaces.set(mark + name, namespace);
  }
  return clashing;
}
