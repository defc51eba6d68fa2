import type { Readable } from 'node:stream';
import { messageOf } from '../../core/errors.ts';
import { loadOptional } from '../../core/optional.ts';
import { type Address, SILENCE_MS, type Transfer } from './address.ts';

const CREDENTIALS_HINT = 'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to a user who may read it.';

/** Credentials come from the URL, else from wherever the AWS SDK finds them. */
export async function downloadS3(address: Address): Promise<Transfer> {
  const sdk = await loadOptional('@aws-sdk/client-s3', 's3 inputs', () => import('@aws-sdk/client-s3'));
  const { endpoint, region, version } = address.settings('endpoint', 'region', 'version');
  const { env } = process;
  const ownEndpoint = endpoint ?? env.AWS_ENDPOINT_URL_S3 ?? env.AWS_ENDPOINT_URL;
  const client = new sdk.S3Client({
    // Any region will do to start from: S3 names the bucket's own, and the client goes there.
    region: region ?? env.AWS_REGION ?? env.AWS_DEFAULT_REGION ?? 'us-east-1',
    followRegionRedirects: true,
    requestHandler: { connectionTimeout: SILENCE_MS, socketTimeout: SILENCE_MS },
    ...(ownEndpoint && { endpoint: ownEndpoint, forcePathStyle: true }),
    ...(address.user && { credentials: { accessKeyId: address.user, secretAccessKey: address.password } }),
  });
  try {
    const target = { Bucket: address.host, Key: address.path.slice(1), VersionId: version };
    if (target.Key === '') throw address.error('USAGE', 'the URL names no object', 'Write it as s3://bucket/key.');
    const { Body, ContentLength } = await client.send(new sdk.GetObjectCommand(target));
    const stream = (Body as Readable).on('error', () => {});
    return { stream, size: ContentLength, close: () => client.destroy() };
  } catch (error) {
    client.destroy();
    const { name, $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
    if ($metadata?.httpStatusCode === 404) throw address.notFound(name ?? 'HTTP 404');
    if ($metadata?.httpStatusCode === 403) throw address.refused(name ?? 'HTTP 403', CREDENTIALS_HINT);
    if (name === 'CredentialsProviderError') throw address.error('INVALID_CONFIG', messageOf(error), CREDENTIALS_HINT);
    throw error;
  }
}
