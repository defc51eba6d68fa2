import { defineConnector } from '../connector.ts';
import { serverSettings } from '../database-settings.ts';
import { sqlMethods } from '../sql/methods.ts';

export const postgres = defineConnector({
  type: 'postgres',
  summary: 'Reads and writes the tables of a PostgreSQL database.',
  description: 'Needs the package `pg`.',
  settings: serverSettings(
    ['postgres', 'postgresql'],
    '`postgres://USER:PASSWORD@HOST:PORT/DATABASE`. Add `?sslmode=verify-full` for TLS.',
  ),
  examples: [{ url: 'postgres://sync@db.example.com/crm?sslmode=verify-full' }],
  methods: sqlMethods,
  capabilities: ['writeBack', 'destination'],
  async open(settings, context) {
    const [{ sqlConnection }, { postgresDriver }] = await Promise.all([
      import('../sql/connection.ts'),
      import('./driver.ts'),
    ]);
    return sqlConnection(await postgresDriver(settings, context));
  },
});
