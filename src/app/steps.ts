import type { StepDefinition } from '../pipeline/step.ts';

export const builtInSteps: readonly StepDefinition[] = [];
