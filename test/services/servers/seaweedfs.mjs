import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { findProgram, freePort, launch, makeFolder, removeFolder } from './launch.mjs';

const BUCKET = 'extracts';
const CREDENTIALS = { accessKeyId: 'test', secretAccessKey: 'test/secret+key' };

/** Starts a throwaway SeaweedFS with one S3 bucket. */
export async function startSeaweedfs() {
  const program = findProgram('weed', { install: 'micromamba create -p DIR -c conda-forge seaweedfs' });
  const folder = makeFolder('seaweedfs');
  const credentials = [{ accessKey: CREDENTIALS.accessKeyId, secretKey: CREDENTIALS.secretAccessKey }];
  const identities = [{ name: 'test', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }];
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities }));

  const port = await freePort();
  const args = [
    ...['server', `-dir=${folder}`, '-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-master.telemetry=false'],
    ...['-master.volumeSizeLimitMB=64', '-volume.max=50', '-s3', '-s3.port.iceberg=0', '-s3.config=s3.json'],
    ...['filer', 's3'].map((part) => `-${part}.localSocket=${join(folder, `${part}.sock`)}`),
  ];
  // No option moves these, and a server that is killed leaves them behind.
  const sockets = [];
  for (const part of ['master', 'volume', 'filer', 's3']) {
    const grpcPort = await freePort();
    args.push(`-${part}.port=${part === 's3' ? port : await freePort()}`, `-${part}.port.grpc=${grpcPort}`);
    sockets.push(`/tmp/seaweedfs-${part}-grpc-${grpcPort}.sock`);
  }
  const endpoint = `http://127.0.0.1:${port}`;
  const client = new S3Client({ endpoint, region: 'us-east-1', forcePathStyle: true, credentials: CREDENTIALS });
  const ready = () => client.send(new CreateBucketCommand({ Bucket: BUCKET })).then(Boolean, () => false);
  const server = await launch(program, args, { folder, ready });

  return {
    port,
    bucket: BUCKET,
    ...CREDENTIALS,
    put: (key, content) => client.send(new PutObjectCommand({ Bucket: BUCKET, Key: key, Body: content })),
    async stop() {
      client.destroy();
      await server.stop();
      removeFolder(folder);
      for (const socket of sockets) rmSync(socket, { force: true });
    },
  };
}
