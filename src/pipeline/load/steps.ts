import { didYouMean, listOf, quote } from '../../core/text.ts';
import { type Fields, isFields } from '../../core/value.ts';
import { explainIssues, keysAt, type Path } from '../issues.ts';
import type { PlannedStep } from '../plan.ts';
import type { StepDefinition } from '../step.ts';
import { planConfig, type Scope } from './config.ts';
import { BRANCHES, formOf, stepForm } from './form.ts';

const sharedKeys = stepForm.strip();

/** Checks a list of steps, and goes on past every problem so that all are found at once. */
export async function planSteps(list: unknown, at: Path, scope: Scope): Promise<PlannedStep[]> {
  const steps: PlannedStep[] = [];
  for (const [index, given] of (Array.isArray(list) ? list : []).entries()) {
    const path = [...at, index];
    const definition = definitionOf(given, path, scope);
    if (!definition) continue;
    const misplaced = definition.kind === 'compare' && misplacement(path, steps);
    if (misplaced) scope.file.report({ path: [...path, 'type'] }, `${definition.type} ${misplaced}`);
    steps.push(await planStep(given as Fields, definition, path, scope));
  }
  return steps;
}

function definitionOf(step: unknown, path: Path, { file, loading }: Scope): StepDefinition | undefined {
  const types = [...loading.plugins.steps.keys()];
  const choices = `The types are ${listOf(types, 'and', 30)}.`;
  if (!isFields(step) || typeof step.type !== 'string') {
    return void file.report({ path }, `A step is a map with a "type". ${choices}`);
  }
  const definition = loading.plugins.steps.get(step.type);
  if (definition) return definition;
  const advice = didYouMean(step.type, types) || choices;
  return void file.report({ path: [...path, 'type'] }, `Unknown step type ${quote(step.type)}. ${advice}`.trim());
}

function misplacement(path: Path, earlier: readonly PlannedStep[]): string | undefined {
  const advice = 'Put this one in a pipeline of its own, and use call_pipeline.';
  if (path.length > 2) return `takes all items at once, so it cannot stand inside another step. ${advice}`;
  if (path[1] === 0) return 'needs a step before it that gives the records, such as read.';
  if (earlier.some(({ definition }) => definition.kind === 'compare'))
    return `can stand only once in a pipeline. ${advice}`;
  return undefined;
}

function settingsOf({ config }: StepDefinition): string[] {
  return config ? keysAt(config, []) : [];
}

/** The second step of a type that has no name is `transform_2`, so that a failure says which one it was. */
function defaultName(type: string, { unnamed }: Scope): string {
  const count = (unnamed.get(type) ?? 0) + 1;
  unnamed.set(type, count);
  return count === 1 ? type : `${type}_${count}`;
}

async function planStep(step: Fields, definition: StepDefinition, at: Path, scope: Scope): Promise<PlannedStep> {
  const form = formOf(definition);
  const { error } = form.safeParse(step);
  for (const { path, atKey, message } of error ? explainIssues(error, form, step, 'The step') : []) {
    const key = String(path[0]);
    const isSetting = atKey && path.length === 1 && settingsOf(definition).includes(key);
    scope.file.report({ path: [...at, ...path], atKey }, isSetting ? `${quote(key)} belongs under "config".` : message);
  }
  const shared = sharedKeys.safeParse(step).data ?? sharedKeys.parse({ type: definition.type });
  const name = shared.name ?? defaultName(definition.type, scope);
  let { local } = definition;
  const keepLocal = (reason: string): void => {
    local = reason;
  };
  const config = await planConfig(step.config, definition, [...at, 'config'], shared.expression_timeout_ms, {
    ...scope,
    keepLocal,
  });
  if (local && scope.loading.spread) {
    const message = `This step cannot be spread over machines, since ${local}. One worker runs the whole pipeline.`;
    scope.file.report({ path: [...at, 'type'] }, message, 'warning');
  }
  const branches: Record<string, PlannedStep[]> = {};
  for (const branch of Object.keys(BRANCHES[definition.kind ?? 'item'])) {
    branches[branch] = await planSteps(step[branch], [...at, branch], scope);
  }
  return {
    name,
    definition,
    config,
    local,
    concurrency: shared.concurrency ?? definition.concurrency ?? 1,
    retry: shared.retry,
    handled: step.handled === true,
    branches,
  };
}
