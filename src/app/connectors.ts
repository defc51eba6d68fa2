import type { ConnectorDefinition } from '../connectors/connector.ts';
import { freshdesk } from '../connectors/freshdesk/freshdesk.ts';
import { http } from '../connectors/http/http.ts';
import { mongodb } from '../connectors/mongodb/mongodb.ts';
import { mssql } from '../connectors/mssql/mssql.ts';
import { mysql } from '../connectors/mysql/mysql.ts';
import { postgres } from '../connectors/postgres/postgres.ts';
import { sqlite } from '../connectors/sqlite/sqlite.ts';

/** Listing a connector loads no driver: each imports its own when it is opened. */
export const builtInConnectors: readonly ConnectorDefinition[] = [
  sqlite,
  postgres,
  mysql,
  mssql,
  mongodb,
  http,
  freshdesk,
];
