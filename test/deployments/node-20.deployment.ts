import { test } from '../support/index.js';
import { startPostgres } from './rig/postgres.js';
import { startRedis } from './rig/redis.js';
import { nodeProgram } from './rig/tools.js';
import { runWorkload } from './rig/workload.js';

test('Node 20', async ({ world }) => {
  const node = nodeProgram(20);
  const [postgres, redis] = await Promise.all([startPostgres(world), startRedis(world)]);
  await runWorkload(world, { databaseUrl: postgres.url, redis, node });
});
