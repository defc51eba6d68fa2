import { chownSync, mkdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { makeCertificate } from './certificate.mjs';
import { findProgram, freePort, launch, makeFolder, removeFolder, unprivileged } from './launch.mjs';

/**
 * Starts a throwaway, read-only vsftpd for the user `ftp` with `password`, starting in `root`.
 * @param {{ tls?: 'explicit' | 'implicit', password: string, bytesPerSecond?: number }} options
 */
export async function startVsftpd({ tls, password, bytesPerSecond = 0 }) {
  const program = findProgram('vsftpd', { install: 'apt-get install vsftpd' });
  const folder = makeFolder('vsftpd', unprivileged);
  const root = join(folder, 'data');
  mkdirSync(root);
  const port = await freePort();
  const certificate = tls && (await makeCertificate(folder, unprivileged));
  const settings = [
    ...['listen=YES', 'listen_address=127.0.0.1', `listen_port=${port}`, 'background=NO', 'run_as_launching_user=YES'],
    ...['anonymous_enable=YES', `anon_root=${root}`, `anon_max_rate=${bytesPerSecond}`, 'delay_failed_login=0'],
    ...['secure_email_list_enable=YES', `email_password_file=${join(folder, 'passwords')}`, 'port_enable=NO'],
  ];
  if (certificate) {
    settings.push(
      ...['ssl_enable=YES', 'allow_anon_ssl=YES', 'force_anon_logins_ssl=YES', 'force_anon_data_ssl=YES'],
      ...[`rsa_cert_file=${certificate.cert}`, `rsa_private_key_file=${certificate.key}`],
      `implicit_ssl=${tls === 'implicit' ? 'YES' : 'NO'}`,
    );
  }
  // vsftpd accepts only files of the user that it runs as.
  for (const [name, text] of Object.entries({ config: settings.join('\n'), passwords: password })) {
    writeFileSync(join(folder, name), `${text}\n`);
    if (unprivileged.uid) chownSync(join(folder, name), unprivileged.uid, unprivileged.gid);
  }
  const server = await launch(program, [join(folder, 'config')], {
    folder,
    ready: () => accepts(port),
    ...unprivileged,
  });

  return {
    port,
    root,
    ca: certificate?.cert,
    async stop() {
      await server.stop();
      removeFolder(folder);
    },
  };
}

function accepts(port) {
  return new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(Boolean(socket.destroy())));
    socket.on('error', () => resolve(false));
  });
}
