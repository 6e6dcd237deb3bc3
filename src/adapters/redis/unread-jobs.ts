import type { RedisConnection } from './connection.js';

/** How many jobs of a BullMQ queue are ready and have not been taken. It gives `undefined` if Redis does not say. */
export function countUnreadJobs(redis: RedisConnection, queue: string, prefix = 'bull'): Promise<number | undefined> {
  const key = (list: string): string => `${prefix}:${queue}:${list}`;
  return redis.attempt(async (client) => {
    const counts = [client.llen(key('wait')), client.llen(key('paused')), client.zcard(key('prioritized'))];
    return (await Promise.all(counts)).reduce((sum, count) => sum + count);
  }, 'unread jobs');
}
