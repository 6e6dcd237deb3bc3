import { test, until } from '../support/index.js';
import { startPostgres } from './rig/postgres.js';
import { isPrimary, type RedisNode, startCluster } from './rig/redis.js';
import { runWorkload } from './rig/workload.js';

async function holdsQueue(node: RedisNode) {
  return (await isPrimary(node)) && (await node.call('KEYS', 'bull:*')).length > 0;
}

test.for(['crashes', 'goes silent'])("Redis Cluster, while the queue's primary %s", async (how, { world }) => {
  const [postgres, redis] = await Promise.all([startPostgres(world), startCluster(world)]);
  const queuePrimary = async () => {
    for (const node of redis.nodes) if (await holdsQueue(node)) return node;
  };
  const fault = async () => {
    const primary = await until(queuePrimary);
    redis.nodes.delete(primary);
    if (how === 'crashes') await primary.crash();
    else primary.process.freeze();
    await until(queuePrimary, { timeoutMs: 60_000 });
  };
  await runWorkload(world, { databaseUrl: postgres.url, redis, fault });
});
