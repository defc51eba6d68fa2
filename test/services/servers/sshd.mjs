import { mkdirSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { findProgram, freePort, launch, makeFolder, removeFolder, runProgram } from './launch.mjs';

const HELP = { install: 'apt-get install openssh-server' };

/** Starts a throwaway OpenSSH server that offers only sftp, starting in `root`, to the holder of the key `identity`. */
export async function startSshd() {
  const [program, keygen] = [findProgram('sshd', HELP), findProgram('ssh-keygen', HELP)];
  const folder = makeFolder('sshd');
  const root = join(folder, 'data');
  mkdirSync(root);
  if (process.getuid?.() === 0) mkdirSync('/run/sshd', { recursive: true });

  /** Gives the path of a new private key. The public one lies beside it, with `.pub` added. */
  async function makeKey(name, type = 'ed25519', passphrase = '') {
    await runProgram(keygen, ['-q', '-t', type, '-N', passphrase, '-f', join(folder, name)]);
    return join(folder, name);
  }
  const hostKeys = { ed25519: await makeKey('host'), ecdsa: await makeKey('host-ecdsa', 'ecdsa') };
  const [identity, lockedIdentity] = [await makeKey('user'), await makeKey('locked', 'ed25519', 'open sesame')];
  const port = await freePort();
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    ...Object.values(hostKeys).map((path) => `HostKey ${path}`),
    `AuthorizedKeysFile ${identity}.pub ${lockedIdentity}.pub`,
    ...['PidFile none', 'StrictModes no', 'UsePAM no', 'UseDNS no', 'PasswordAuthentication no', 'PermitUserRC no'],
    ...['KbdInteractiveAuthentication no', 'PermitRootLogin prohibit-password', 'DisableForwarding yes'],
    ...['Subsystem sftp internal-sftp', `ForceCommand internal-sftp -R -d ${root}`],
  ];
  writeFileSync(join(folder, 'config'), settings.join('\n'));
  const server = await launch(program, ['-D', '-e', '-f', join(folder, 'config')], { folder, ready: /listening on/ });

  return {
    port,
    root,
    user: userInfo().username,
    identity,
    lockedIdentity,
    hostKeys,
    makeKey,
    keygen: async (...args) => (await runProgram(keygen, args)).stdout,
    async stop() {
      await server.stop();
      removeFolder(folder);
    },
  };
}
