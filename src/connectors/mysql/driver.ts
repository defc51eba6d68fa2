import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { ConnectionOptions } from 'mysql2';
import { DeltamarkError, messageOf } from '../../core/errors.ts';
import { loadOptional } from '../../core/optional.ts';
import type { OpenContext } from '../connector.ts';
import type { DatabaseFailure } from '../database-failure.ts';
import { CONNECT_TIMEOUT_MS, type ServerSettings } from '../database-settings.ts';
import { Gate } from '../gate.ts';
import { choiceOf, locationOf, parseServerUrl, type ServerAddress } from '../server-url.ts';
import type { Driver } from '../sql/driver.ts';
import { mysqlDialect } from './dialect.ts';
import { MysqlSession } from './session.ts';

/** By the server's error numbers. */
const FAILURES: readonly (readonly [DatabaseFailure, readonly number[]])[] = [
  ['duplicate', [1022, 1062, 1586]],
  ['conflict', [1020, 1213]],
  ['transient', [1205, 1615]],
  ['unauthorized', [1044, 1045, 1130, 1142, 1143, 1227, 1698, 1820, 1862]],
  ['down', [1021, 1040, 1046, 1049, 1114, 1203, 1290, 1836]],
  ['lost', [1053, 1152, 1158, 1159, 1160, 1161, 1180, 1317, 1927, 4031]],
];

export async function mysqlDriver(settings: ServerSettings, context: OpenContext): Promise<Driver> {
  const system = `MySQL (${context.name})`;
  const address = parseServerUrl(system, settings.url, ['ssl-mode', 'ssl-ca', 'socket']);
  const { default: mysql } = await loadOptional('mysql2', 'MySQL and MariaDB', () => import('mysql2'));
  const { host, port, user, password, database } = address;
  const options: ConnectionOptions = {
    ...{ host, port, user, password, database },
    socketPath: address.parameters.get('socket'),
    ssl: tlsOptions(address, context.directory),
    charset: 'utf8mb4',
    connectTimeout: CONNECT_TIMEOUT_MS,
    maxPreparedStatements: 100,
    rowsAsArray: true,
    // The parser that the driver would generate refuses a column named `__proto__`.
    disableEval: true,
    // Without these four, the driver rounds numbers, drops microseconds and moves dates to the local zone.
    supportBigNumbers: true,
    bigNumberStrings: true,
    dateStrings: true,
    jsonStrings: true,
  };
  return {
    system,
    location: locationOf('mysql', settings.url),
    dialect: mysqlDialect,
    gate: new Gate(settings.max_connections),
    timeoutMs: settings.timeout * 1000,
    connect: () => MysqlSession.open(mysql.createConnection(options)),
    classify,
  };
}

function tlsOptions(address: ServerAddress, directory: string): ConnectionOptions['ssl'] {
  const authority = address.parameters.get('ssl-ca');
  const given = choiceOf(address, 'ssl-mode', ['disabled', 'required', 'verify_ca', 'verify_identity']);
  const mode = given ?? (authority === undefined ? 'disabled' : 'verify_identity');
  if (mode === 'disabled') return undefined;
  try {
    const ca = authority === undefined ? undefined : readFileSync(resolve(directory, authority));
    return { ca, rejectUnauthorized: mode !== 'required', verifyIdentity: mode === 'verify_identity' };
  } catch (cause) {
    throw new DeltamarkError('INVALID_CONFIG', `The file that ssl-ca names cannot be read: ${messageOf(cause)}`, {
      hint: "Give the path of the authority's certificate, in PEM form.",
      cause,
    });
  }
}

function classify(error: unknown): DatabaseFailure {
  const { errno, sqlState } = error as { errno?: number; sqlState?: string };
  if (sqlState === undefined) return 'lost';
  return FAILURES.find(([, numbers]) => numbers.includes(errno!))?.[0] ?? 'refused';
}
