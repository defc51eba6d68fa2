import type { ConnectorDefinition } from '../connectors/connector.ts';

/** Listing a connector loads no driver: each imports its own when it is opened. */
export const builtInConnectors: readonly ConnectorDefinition[] = [];
