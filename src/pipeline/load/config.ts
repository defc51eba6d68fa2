import type { ConnectorDefinition } from '../../connectors/connector.ts';
import { isJsonObject } from '../../connectors/json.ts';
import { type Fields, isFields, type Value } from '../../core/value.ts';
import { Expression } from '../expression/expression.ts';
import { slipsIn, syntaxAdvice } from '../expression/lint.ts';
import { nodesOf, offsetOf, type Sketch, type Syntax, sketchOf } from '../expression/syntax.ts';
import { type Path, valueAt } from '../issues.ts';
import { unknownSlot } from '../method-call.ts';
import { plainJson } from '../plain-json.ts';
import type { PlannedStep } from '../plan.ts';
import type { CheckContext, StepDefinition } from '../step.ts';
import { unevaluatedIn } from './literals.ts';
import type { Loading } from './loading.ts';
import { certainIssues, sketchAt, startsWith } from './sketch-check.ts';
import { expandVariables } from './variables.ts';
import type { Spot, YamlFile } from './yaml-file.ts';

/** The pipeline whose steps are being checked. */
export interface Scope {
  readonly file: YamlFile;
  readonly loading: Loading;
  /** Every slot that a step may name, with its connector if that is known. */
  readonly slots: ReadonlyMap<string, ConnectorDefinition | undefined>;
  /** Collects each literal text in a config, and so the slots that are used. */
  readonly texts: Set<string>;
  /** Collects the pipeline files that are called. */
  readonly calls: { path: string; spot: Spot }[];
  /** Counts the steps that have no name, by type. */
  readonly unnamed: Map<string, number>;
  /** Is told why the step that is being checked cannot be spread over machines. */
  readonly keepLocal?: (reason: string) => void;
}

type Locate = (path: Path, atKey?: boolean) => Spot;

/** Checks the `config` at `at` as far as can be done without an item. */
export async function planConfig(
  config: Value | undefined,
  definition: StepDefinition,
  at: Path,
  limitMs: number,
  scope: Scope,
): Promise<PlannedStep['config']> {
  if (typeof config !== 'string') return planLiteral(config ?? undefined, definition, at, scope);
  let expression: Expression;
  try {
    expression = new Expression(config, { functions: scope.loading.functions, limitMs });
  } catch (error) {
    const { message, position = 1 } = error as { message: string; position?: number };
    const told = `This is not valid JSONata: ${message}. ${syntaxAdvice(config, position)}`;
    scope.file.report({ path: at, offset: Math.max(0, position - 1) }, told.trim());
    return { literal: undefined };
  }
  await checkExpression(expression.syntax, config, definition, at, scope);
  const wanted = sketchOf(expression.syntax).holes.filter(
    ([key, field]) => field !== undefined && definition.gapless?.includes(String(key)),
  );
  return { expression, wanted };
}

function planLiteral(
  config: Value | undefined,
  definition: StepDefinition,
  at: Path,
  scope: Scope,
): { literal: unknown } {
  if (definition.computes ? config === undefined : config !== undefined && !isFields(config)) {
    const wanted = definition.computes ? 'a JSONata expression' : 'a map, or a JSONata expression that gives one';
    scope.file.report({ path: at }, `The "config" of ${definition.type} must be ${wanted}.`);
    return { literal: undefined };
  }
  const holes: Path[] = [];
  const value = definition.computes ? config! : { ...(config as Fields | undefined) };
  for (const key of definition.expands ?? []) {
    if (!isFields(value) || value[key] === undefined) continue;
    const expanded = expandVariables(value[key], scope.file, [...at, key], scope.loading);
    value[key] = expanded.value;
    holes.push(...expanded.holes.map((hole) => [key, ...hole]));
  }
  const known = plainJson(value);
  for (const { path, message } of unevaluatedIn(known)) {
    if (!definition.expands?.includes(String(path[0]))) scope.file.report({ path: [...at, ...path] }, message);
  }
  JSON.stringify(known, (_, member) => (typeof member === 'string' ? void scope.texts.add(member) : member));
  checkSketch({ known, holes }, definition, (path, atKey) => ({ path: [...at, ...path], atKey }), scope);
  const literal = definition.exactNumbers ? value : known;
  return { literal: definition.config ? definition.config.safeParse(literal).data : literal };
}

async function checkExpression(
  root: Syntax,
  text: string,
  definition: StepDefinition,
  at: Path,
  scope: Scope,
): Promise<void> {
  const { functions } = scope.loading;
  const within =
    (node: Syntax): Locate =>
    (path) => ({ path: at, offset: offsetOf(node, path) });
  const names = functions.map(({ name }) => name);
  for (const { offset, message } of await slipsIn(root, text, names)) scope.file.report({ path: at, offset }, message);
  checkSketch(sketchOf(root), definition, within(root), scope);
  for (const { type, value, procedure, arguments: [first] = [] } of nodesOf(root)) {
    if (type === 'string') scope.texts.add(String(value));
    const called = type === 'function' && functions.find(({ name }) => name === procedure?.value);
    if (!called || !first) continue;
    const sketch = sketchOf(first);
    if (isJsonObject(sketch.known)) called.check?.(sketch.known, checkContext(sketch, within(first), scope));
  }
}

function checkSketch(sketch: Sketch, definition: StepDefinition, locate: Locate, scope: Scope): void {
  for (const { path, atKey, message } of definition.config
    ? certainIssues(sketch, definition.config, '"config"')
    : []) {
    scope.file.report(locate(path, atKey), message);
  }
  if (isJsonObject(sketch.known)) definition.check?.(sketch.known, checkContext(sketch, locate, scope));
}

function checkContext(sketch: Sketch, locate: Locate, scope: Scope): CheckContext {
  const { file, slots, loading } = scope;
  return {
    spread: loading.spread,
    problem: (path, message) => file.report(locate(path), message),
    connector(path, name) {
      if (typeof name !== 'string') return undefined;
      // A pipeline that declares no slot may be meant for a connectors file, or for a caller, that is not at hand.
      const severity = slots.size === 0 && !loading.connectors ? loading.missing : 'error';
      if (!slots.has(name)) file.report(locate(path), unknownSlot(name, [...slots.keys()]), severity);
      return slots.get(name);
    },
    mayHave: (...path) =>
      valueAt(sketch.known, path) !== undefined || sketch.holes.some((hole) => startsWith(path, hole)),
    conforms(path, schema, except) {
      for (const issue of certainIssues(sketchAt(sketch, path, except), schema, 'The arguments')) {
        file.report(locate([...path, ...issue.path], issue.atKey), issue.message);
      }
    },
    keepLocal: (reason) => scope.keepLocal?.(reason),
    calls: (path, called) => void scope.calls.push({ path: called, spot: locate(path) }),
  };
}
