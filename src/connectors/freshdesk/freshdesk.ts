import { defineConnector } from '../connector.ts';
import { httpMethods } from '../http/methods.ts';
import type { HttpSettings } from '../http/settings.ts';
import { type FreshdeskSettings, freshdeskDestinationOptions, freshdeskSettings } from './settings.ts';

export const freshdesk = defineConnector({
  type: 'freshdesk',
  summary: 'Calls version 2 of the Freshdesk API.',
  description:
    'Tested against a stand-in only, never against Freshdesk itself. [HTTP and Freshdesk](../http.md) lists what it ' +
    'takes for granted.',
  settings: freshdeskSettings,
  examples: [{ domain: 'acme', api_key: 'secret', rate_limit: { requests: 100, per: 'minute' } }],
  methods: httpMethods,
  capabilities: ['destination'],
  destinationOptions: freshdeskDestinationOptions,
  async open(settings, context) {
    const [{ HttpClient }, { callsOn }, { diagnose, NUMBER_FIELDS, readList }, { FreshdeskDestination }] =
      await Promise.all([
        import('../http/client.ts'),
        import('../http/calls.ts'),
        import('./api.ts'),
        import('./destination.ts'),
      ]);
    const client = new HttpClient(asHttp(settings), context, diagnose);
    return {
      methods: { ...callsOn(client, NUMBER_FIELDS), list: (args, call) => readList(client, args, call) },
      destination: (target) =>
        new FreshdeskDestination(client, target, freshdeskDestinationOptions.parse(target.options ?? {})),
      close: () => client.close(),
    };
  },
});

function asHttp({ domain = '', base_url, api_key, ...traffic }: FreshdeskSettings): HttpSettings {
  return {
    ...traffic,
    base_url: base_url ?? `https://${domain.split('.')[0]}.freshdesk.com`,
    // The key is the user name; the password is required and ignored.
    auth: { type: 'basic', username: api_key.trim(), password: 'X' },
    idempotency_hours: 0,
    paging: { type: 'link', size_param: 'per_page', size: 100 },
  };
}
