import { join } from 'node:path';
import { test } from '../support/index.js';
import { startPostgres } from './rig/postgres.js';
import { startCluster, startRedis } from './rig/redis.js';
import { condaFolder } from './rig/tools.js';
import { runWorkload } from './rig/workload.js';

test.for([
  ['alone', startRedis],
  ['as a cluster', startCluster],
] as const)('Valkey, %s', async ([, start], { world }) => {
  const program = join(condaFolder('valkey-server', 9), 'valkey-server');
  const [postgres, redis] = await Promise.all([startPostgres(world), start(world, { program })]);
  await runWorkload(world, { databaseUrl: postgres.url, redis });
});
