import { test } from '../support/index.js';
import { startPostgres } from './rig/postgres.js';
import { startRedis } from './rig/redis.js';
import { postgresFolder } from './rig/tools.js';
import { runWorkload } from './rig/workload.js';

test.for(['with Redis', 'without Redis'])('Postgres 15, %s', async (mode, { world }) => {
  const postgres = await startPostgres(world, { bin: postgresFolder(15) });
  const redis = mode === 'with Redis' ? await startRedis(world) : null;
  await runWorkload(world, { databaseUrl: postgres.url, redis });
});
