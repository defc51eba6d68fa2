import type { ConnectorDefinition } from '../connectors/connector.ts';
import { freshdesk } from '../connectors/freshdesk/freshdesk.ts';
import { http } from '../connectors/http/http.ts';

/** Listing a connector loads no driver: each imports its own when it is opened. */
export const builtInConnectors: readonly ConnectorDefinition[] = [http, freshdesk];
