import { userInfo } from 'node:os';
import { join } from 'node:path';
import { findProgram, freePort, launch, makeFolder, removeFolder, runProgram } from './launch.mjs';

const HELP = { install: 'apt-get install mariadb-server' };

/** Starts a throwaway MariaDB whose `root` has no password. `url` names an empty database. */
export async function startMariadb() {
  const program = findProgram('mariadbd', HELP);
  const installer = findProgram('mariadb-install-db', HELP);
  const folder = makeFolder('mariadb');
  const common = [
    '--no-defaults',
    `--datadir=${join(folder, 'data')}`,
    '--innodb-log-file-size=8M',
    '--skip-name-resolve',
    ...(process.getuid?.() === 0 ? [`--user=${userInfo().username}`] : []),
  ];
  await runProgram(installer, [...common, '--auth-root-authentication-method=normal', '--skip-test-db']);

  const port = await freePort();
  const listen = ['--bind-address=127.0.0.1', `--port=${port}`, `--socket=${join(folder, 'socket')}`];
  const args = [...common, ...listen, '--character-set-server=utf8mb4'];
  const server = await launch(program, args, { folder, ready: /ready for connections/ });

  let databases = 0;
  /** Gives the URL of a new, empty database. */
  async function createDatabase() {
    const name = `test_${++databases}`;
    const { createConnection } = await import('mysql2/promise');
    const connection = await createConnection({ host: '127.0.0.1', port, user: 'root' });
    await connection.query(`create database ${name}`).finally(() => connection.end());
    return `mysql://root@127.0.0.1:${port}/${name}`;
  }

  return {
    port,
    url: await createDatabase(),
    createDatabase,
    async stop() {
      await server.stop();
      removeFolder(folder);
    },
  };
}
