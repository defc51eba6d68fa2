import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findProgram, freePort, launch, makeFolder, removeFolder, runProgram, unprivileged } from './launch.mjs';

const DEBIAN_HOME = '/usr/lib/postgresql';

function findFolder() {
  const versions = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME).sort((a, b) => b - a) : [];
  const places = versions.map((version) => join(DEBIAN_HOME, version, 'bin'));
  return dirname(realpathSync(findProgram('initdb', { install: 'apt-get install postgresql', places })));
}

/**
 * Starts a throwaway PostgreSQL that trusts the user `postgres`.
 * @param {{ settings?: Record<string, string> }} [options] Server settings, such as `{ fsync: 'off' }`.
 */
export async function startPostgres({ settings = {} } = {}) {
  const bin = findFolder();
  const folder = makeFolder('postgres', unprivileged);
  const data = join(folder, 'data');
  const init = ['-D', data, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C', '--no-sync'];
  await runProgram(join(bin, 'initdb'), init, { cwd: folder, ...unprivileged });

  const port = await freePort();
  const all = { listen_addresses: '127.0.0.1', port, unix_socket_directories: '', ...settings };
  const args = ['-D', data, ...Object.entries(all).flatMap(([name, value]) => ['-c', `${name}=${value}`])];
  const options = { folder, ready: /ready to accept connections/, stopSignal: 'SIGQUIT', ...unprivileged };
  const start = () => launch(join(bin, 'postgres'), args, options);
  let server = await start();

  const urlOf = (database) => `postgres://postgres@127.0.0.1:${port}/${database}`;
  let databases = 0;

  /** Runs one statement on a connection of its own, and gives its rows. */
  async function query(sql, values = [], url = urlOf('postgres')) {
    const { default: pg } = await import('pg');
    const client = new pg.Client(url);
    await client.connect();
    try {
      return (await client.query(sql, values)).rows;
    } finally {
      await client.end();
    }
  }

  return {
    port,
    url: urlOf('postgres'),
    query,
    /** Gives the URL of a new, empty database. */
    async createDatabase() {
      const name = `test_${++databases}`;
      await query(`create database ${name}`);
      return urlOf(name);
    },
    /** Ends the server without a checkpoint, and keeps its data for `restart`. */
    crash: () => server.stop(),
    /** Starts the server again on the same port, crashing it first if it is running. */
    async restart() {
      await server.stop();
      server = await start();
    },
    async stop() {
      await server.stop();
      removeFolder(folder);
    },
  };
}
