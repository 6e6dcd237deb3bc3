import { expect, test, until, type World } from '../support/index.js';
import { type Certificates, makeCertificates } from './rig/certificates.js';
import { startPostgres } from './rig/postgres.js';
import { startCluster, startRedis, startSentinels } from './rig/redis.js';
import { runWorkload } from './rig/workload.js';

/** It takes nobody but the holder of a certificate. */
async function startSecurePostgres(world: World, { ca, cert, key }: Certificates) {
  const settings = { ssl: 'on', ssl_ca_file: ca, ssl_cert_file: cert, ssl_key_file: key };
  const { url } = await startPostgres(world, { settings, access: 'hostssl all all 127.0.0.1/32 cert' });
  return (authority = ca) => `${url}?sslmode=verify-full&sslrootcert=${authority}&sslcert=${cert}&sslkey=${key}`;
}

test.for([
  ['Redis', startRedis],
  ['Redis Cluster', startCluster],
  ['Sentinel', startSentinels],
  ['no Redis', () => null],
] as const)('TLS with a private authority, to Postgres and %s', async ([, start], { world }) => {
  const certificates = makeCertificates(world);
  const [urlWith, redis] = await Promise.all([
    startSecurePostgres(world, certificates),
    start(world, { certificates }),
  ]);
  await runWorkload(world, { databaseUrl: urlWith(), redis });
});

test("another authority's servers are not trusted", async ({ world }) => {
  const [certificates, other] = [makeCertificates(world), makeCertificates(world)];
  const [urlWith, redis] = await Promise.all([
    startSecurePostgres(world, certificates),
    startRedis(world, { certificates }),
  ]);
  const dev = (env: object) =>
    world.cli(['dev', new URL('./rig/app.ts', import.meta.url).pathname], { ...redis.env, ...env });
  const refused = dev({ DATABASE_URL: urlWith(other.ca) });
  expect(await refused.exited()).toBe(1);
  expect(refused.output).toMatch(/Cannot use Postgres.*certificate/);
  const warned = dev({ DATABASE_URL: urlWith(), REDIS_SSL_CA_FILE: other.ca });
  await until(() => /certificate.*Redis is not usable/.test(warned.output));
});
