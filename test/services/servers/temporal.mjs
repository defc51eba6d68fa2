import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { findProgram, freePort, launch, makeFolder, removeFolder, runProgram } from './launch.mjs';

const MAIN = fileURLToPath(new URL('../../../dist/bin/deltamark.js', import.meta.url));

/**
 * Starts a Temporal development server that keeps everything in memory, and calls nobody.
 * @param {{ settings?: Record<string, number | boolean> }} [options] Its dynamic configuration.
 */
export async function startTemporal({ settings = {} } = {}) {
  const program = findProgram('temporal', { install: 'micromamba install -c conda-forge temporalio-cli' });
  const folder = makeFolder('temporal');
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const env = { HOME: folder, TEMPORAL_VERSION_CHECK_DISABLED: '1' };
  const args = [
    ...['server', 'start-dev', '--headless', '--ip', '127.0.0.1', '--port', String(port), '--log-level', 'error'],
    ...Object.entries({ 'frontend.enableServerVersionCheck': false, ...settings }).flatMap(([name, value]) => [
      '--dynamic-config-value',
      `${name}=${value}`,
    ]),
  ];
  const server = await launch(program, args, { folder, env, ready: new RegExp(`Server: .*:${port}`) });
  return {
    address,
    port,
    /** Runs Temporal's own command against it, and gives what it prints, parsed if that is JSON. */
    async ask(...words) {
      const { stdout } = await runProgram(program, [...words, '--address', address, '-o', 'json'], {
        env,
        maxBuffer: 2 ** 28,
      });
      return /^[[{]/.test(stdout) ? JSON.parse(stdout) : stdout;
    },
    async stop() {
      await server.stop();
      removeFolder(folder);
    },
  };
}

/** Starts the built `deltamark worker`, and resolves once it is at work. */
export async function startWorker(args, env = {}) {
  const child = spawn(process.execPath, [MAIN, 'worker', ...args], { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const kill = () => child.kill('SIGKILL');
  process.on('exit', kill);
  const exited = once(child, 'close').finally(() => process.off('exit', kill));
  let log = '';
  await new Promise((resolve, reject) => {
    child.stderr.setEncoding('utf8').on('data', (text) => {
      log += text;
      if (text.includes('"ready"')) resolve();
    });
    exited.then(() => reject(new Error(`The worker did not start:\n${log}`)));
  });
  return {
    log: () => log,
    signal: (name) => child.kill(name),
    /** Resolves to its exit code. */
    async stop(signal = 'SIGKILL') {
      child.kill(signal);
      return (await exited)[0];
    },
  };
}
