import jsonata from 'jsonata';
import { numberFrom } from '../../core/json.ts';
import { closest, quote } from '../../core/text.ts';
import { nodesOf, type Syntax } from './syntax.ts';

// Expressions that JSONata accepts, but that cannot mean what their writer wanted.

export interface Slip {
  readonly offset: number;
  readonly message: string;
}

const BESIDE_THE_ITEM = ['change', 'source', 'error'];
const OPERATORS = { '!==': '!=', '==': '=', '&&': 'and', '||': 'or', '<>': '!=' };
/** Only for suggestions. Whether a name exists is JSONata's to say. */
const COMMON =
  'string number boolean uppercase lowercase trim substring replace split join contains exists count sum map filter merge lookup now not keys length round'.split(
    ' ',
  );

export async function slipsIn(root: Syntax, text: string, functions: readonly string[]): Promise<Slip[]> {
  const nodes = nodesOf(root);
  return [
    ...(await unknownNames(nodes, functions)),
    ...fieldsOfNothing(root),
    ...nodes.flatMap((node) => [...roundedNumber(node, text), ...doubleCall(node)]),
  ];
}

/** What to write instead, if the parser stopped at an operator of another language. */
export function syntaxAdvice(text: string, position: number): string {
  const near = text.slice(Math.max(0, position - 3), position + 1);
  const [foreign, own] = Object.entries(OPERATORS).find(([operator]) => near.includes(operator)) ?? [];
  return foreign ? `Write ${own} for ${foreign}.` : '';
}

async function unknownNames(nodes: Syntax[], functions: readonly string[]): Promise<Slip[]> {
  const bound = nodes.flatMap((node) => {
    if (node.type === 'bind') return [(node.lhs as Syntax).value];
    if (node.type === 'lambda') return node.arguments!.map((argument) => argument.value);
    return [node.focus, node.index, node.type === 'index' ? node.value : undefined];
  });
  const known = [...functions, ...BESIDE_THE_ITEM, ...bound.filter((name) => typeof name === 'string')];
  const slips: Slip[] = [];
  for (const { type, value, position = 0 } of nodes) {
    const name = String(value);
    if (type !== 'variable' || name === '' || name === '$' || known.includes(name)) continue;
    if ((await jsonata(`$${name}`).evaluate(null)) !== undefined) continue;
    const near = name === 'input' ? undefined : closest(name, [...known, ...COMMON]);
    const advice = name === 'input' ? ' Write input, without the $.' : near ? ` Did you mean $${near}?` : '';
    slips.push({ offset: position - name.length - 1, message: `There is no $${name}.${advice}` });
  }
  return slips;
}

/** Paths that start at the root, where there is nothing but `input`. */
function fieldsOfNothing(node: Syntax | undefined): Slip[] {
  if (!node) return [];
  if (node.type === 'path') {
    const { type, value, position = 0 } = node.steps![0]!;
    if (type !== 'name' || value === 'input') return [];
    const name = String(value);
    const meant = closest(name, ['input']) ?? (BESIDE_THE_ITEM.includes(name) ? `$${name}` : `input.${name}`);
    const message = `${quote(name)} matches nothing here. Did you mean ${meant}? Text needs quotes.`;
    return [{ offset: position - name.length, message }];
  }
  if (!['unary', 'binary', 'function', 'condition', 'block', 'bind', 'apply'].includes(node.type)) return [];
  const operands = [node.lhs, node.rhs, node.arguments, node.expressions, node.condition, node.then, node.else];
  return operands.flat(2).flatMap(fieldsOfNothing);
}

function roundedNumber(node: Syntax, text: string): Slip[] {
  const digits = node.type === 'number' && /(?<![\d.])[1-9]\d{15,}$/.exec(text.slice(0, node.position))?.[0];
  if (!digits || typeof numberFrom(digits) === 'number') return [];
  return [{ offset: node.position! - digits.length, message: `JSONata would round ${digits}. Put it in quotes.` }];
}

/** JSONata evaluates the left side of `??` and `?:` twice. */
function doubleCall({ type, condition, then, position = 0 }: Syntax): Slip[] {
  if (type !== 'condition') return [];
  const isCall = (node: Syntax): boolean => node.type === 'variable' && node.value === 'callMethod';
  const tested = new Set(nodesOf(condition!).flatMap((node) => (isCall(node) ? [node.position] : [])));
  if (!nodesOf(then!).some((node) => isCall(node) && tested.has(node.position))) return [];
  const message =
    'This operator would make the call on its left twice. Write ($reply := $callMethod(...); $reply ?? ...).';
  return [{ offset: position - 2, message }];
}
