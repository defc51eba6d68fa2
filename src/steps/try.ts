import { z } from 'zod';
import type { GuardStep } from '../pipeline/step.ts';

export const tryStep: GuardStep = {
  kind: 'guard',
  type: 'try',
  summary: 'Sends an item that fails in one of `steps` through `catch`.',
  description:
    'In `catch`, `input` is the item as it entered `try`, and `$error` has `step`, `code`, `message`, `hint` and the ' +
    "failing step's `input`. Unless `handled` is true, the item ends after `catch`, counts as failed and stays " +
    'uncommitted. A failure that stops the whole run, such as an unreachable system, is not caught.',
  config: z.strictObject({}),
  examples: [
    `- type: try
  steps:
    - type: transform
      config: |
        $callMethod({ "connector": "destination", "method": "create", "resource": "api/v2/contacts", "data": input })
  catch:
    - type: mark_processed
      config: '{ "connector": "source", "table": "contacts", "fields": { "last_error": $error.message } }'`,
  ],
};
