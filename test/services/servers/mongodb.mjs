import { findProgram, freePort, launch, makeFolder, removeFolder } from './launch.mjs';

/** Starts a throwaway standalone MongoDB without authentication. `url` names an empty database. */
export async function startMongodb() {
  const program = findProgram('mongod', { install: 'micromamba create -p DIR -c conda-forge mongodb' });
  const folder = makeFolder('mongodb');
  const port = await freePort();
  const args = [
    ...['--dbpath', folder, '--bind_ip', '127.0.0.1', '--port', String(port), '--nounixsocket'],
    ...['--wiredTigerCacheSizeGB', '0.25', '--setParameter', 'diagnosticDataCollectionEnabled=false'],
  ];
  const server = await launch(program, args, { folder, ready: /Waiting for connections/ });

  let databases = 0;
  /** Gives the URL of a new, empty database. */
  const createDatabase = async () => `mongodb://127.0.0.1:${port}/test_${++databases}`;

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
