import { z } from 'zod';
import { defineConnector } from '../connector.ts';
import { sqlMethods } from '../sql/methods.ts';

export const sqlite = defineConnector({
  type: 'sqlite',
  summary: 'Reads and writes the tables of a SQLite file.',
  description: 'The file must exist. Its journal mode is left as it is.',
  settings: z.strictObject({
    path: z.string().min(1).describe('The database file, relative to the file that names it.'),
    timeout: z.number().positive().default(60).describe('Seconds to wait while another program has the file locked.'),
  }),
  examples: [{ path: 'crm.db' }],
  methods: sqlMethods,
  local: 'a SQLite file cannot be shared between machines',
  capabilities: ['writeBack', 'destination'],
  async open(settings, context) {
    const [{ sqlConnection }, { sqliteDriver }] = await Promise.all([
      import('../sql/connection.ts'),
      import('./driver.ts'),
    ]);
    return sqlConnection(sqliteDriver(settings, context));
  },
});
