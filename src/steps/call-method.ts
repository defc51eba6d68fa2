import { checkCall, isStream, methodCall, readFromOf } from '../pipeline/method-call.ts';
import { defineStep } from '../pipeline/step.ts';

export const callMethod = defineStep({
  type: 'call_method',
  summary: "Calls a connector's method. The reply replaces the item.",
  description: 'Each record of a read, and each element of an array, becomes an item of its own.',
  config: methodCall,
  examples: [
    `- type: call_method
  config:
    connector: source
    method: select
    args:
      sql: SELECT * FROM contacts WHERE synced IS NULL`,
  ],
  tracksWrites: true,
  check: (known, context) => checkCall(known, context),
  create: () => ({
    async run(item, call) {
      const reply = await item.call(call);
      if (isStream(reply) || Array.isArray(reply)) return item.split(reply, readFromOf(call));
      // A single record that starts a run is the row that later steps mark.
      return item.pass(reply, item.source ? {} : { source: { ...readFromOf(call), value: reply } });
    },
  }),
});
