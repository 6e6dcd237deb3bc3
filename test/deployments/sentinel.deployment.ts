import { test, until } from '../support/index.js';
import { startPostgres } from './rig/postgres.js';
import { isPrimary, startSentinels } from './rig/redis.js';
import { runWorkload } from './rig/workload.js';

test.for(['crashes with a sentinel', 'goes silent', 'is demoted'])(
  'Sentinel, while the primary %s',
  async (how, { world }) => {
    const [postgres, redis] = await Promise.all([startPostgres(world), startSentinels(world)]);
    const { primary, replica, sentinels } = redis;
    const fault = async () => {
      redis.nodes.delete(primary);
      if (how === 'is demoted') await until(() => sentinels[0].call('SENTINEL', 'FAILOVER', 'main'));
      else if (how === 'goes silent') primary.process.freeze();
      else await Promise.all([primary.crash(), sentinels[0].crash()]);
      await until(() => isPrimary(replica), { timeoutMs: 60_000 });
      // Until then it takes writes, and loses them.
      if (how === 'is demoted') await until(async () => !(await isPrimary(primary)), { timeoutMs: 60_000 });
    };
    await runWorkload(world, { databaseUrl: postgres.url, redis, fault });
  },
);
