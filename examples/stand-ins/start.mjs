// Runs a stand-in until Ctrl-C: node start.mjs rest-api|freshdesk [--port N] [--flaky]
import { parseArgs } from 'node:util';
import { startFreshdesk } from './freshdesk.mjs';
import { startRestApi } from './rest-api.mjs';

const { values, positionals } = parseArgs({
  options: { port: { type: 'string', default: '8787' }, flaky: { type: 'boolean' } },
  allowPositionals: true,
});
const options = { port: Number(values.port), ...(values.flaky && { failShare: 0.2, dropShare: 0.1 }) };
const validate = ({ email }) => (email === undefined || email.includes?.('@') ? undefined : 'email is not an address.');

if (positionals[0] === 'rest-api') {
  const { url } = await startRestApi({ ...options, token: 'test', idempotency: true, validate });
  console.log(`A REST API is at ${url}. Its bearer token is "test".`);
} else if (positionals[0] === 'freshdesk') {
  const { url } = await startFreshdesk(options);
  console.log(`A stand-in for Freshdesk is at ${url}. Its API key is "test".`);
} else {
  console.error('Usage: node start.mjs rest-api|freshdesk [--port N] [--flaky]');
  process.exitCode = 2;
}
