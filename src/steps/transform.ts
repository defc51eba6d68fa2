import { DeltamarkError } from '../core/errors.ts';
import type { Value } from '../core/value.ts';
import { defineStep } from '../pipeline/step.ts';

export const transform = defineStep({
  type: 'transform',
  summary: "Replaces the item with the expression's result.",
  description:
    'At the head of a pipeline, each element of an array becomes an item. An expression that matches nothing fails the item.',
  computes: true,
  examples: [
    `- type: transform
  config: |
    { "id": input.id, "name": input.first_name & " " & input.last_name }`,
  ],
  exactNumbers: true,
  tracksWrites: true,
  create: () => ({
    run(_item, result) {
      if (result !== undefined) return result as Value;
      throw new DeltamarkError('ITEM_FAILED', 'The expression matched nothing.', {
        hint: 'Check the names of its fields. To drop items, use filter. For a list that may be empty, wrap it in [ ].',
      });
    },
  }),
});
