import type { RedisLink } from './link.js';

export interface RedisVitals {
  version: string;
  isReplica: boolean;
  /** `undefined` where a hosted service does not say. */
  evictionPolicy: string | undefined;
  /** Of `maxmemory`; 0 if there is no limit. */
  usedShare: number;
  appendOnly: boolean;
  lastWriteFailed: boolean;
}

/** From INFO, since hosted services forbid CONFIG. `undefined` if Redis does not answer. */
export async function readRedisVitals(redis: RedisLink): Promise<RedisVitals | undefined> {
  const info = await redis.attempt((client) => client.info());
  if (info === undefined) return undefined;
  const field = (name: string): string | undefined => new RegExp(`^${name}:(.*)$`, 'm').exec(info)?.[1];
  const limit = Number(field('maxmemory'));
  return {
    version: field('redis_version') ?? 'of an unknown version',
    isReplica: field('role') === 'slave',
    evictionPolicy: field('maxmemory_policy'),
    usedShare: limit > 0 ? Number(field('used_memory')) / limit : 0,
    appendOnly: field('aof_enabled') === '1',
    lastWriteFailed: field('aof_last_write_status') === 'err' || field('rdb_last_bgsave_status') === 'err',
  };
}
