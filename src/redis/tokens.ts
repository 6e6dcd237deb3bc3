import { keyPrefix, type RedisLink } from './link.js';

/** Keys that expire. Each method gives `undefined` if the store cannot answer. */
export interface TokenStore {
  add(key: string, seconds: number): Promise<true | undefined>;
  has(key: string): Promise<boolean | undefined>;
  delete(key: string): Promise<unknown>;
}

export function redisTokens(link: RedisLink, app: string): TokenStore {
  const prefix = `${keyPrefix(app)}:token:`;
  return {
    add: (key, seconds) =>
      link.attempt((client) => client.set(prefix + key, '', 'EX', seconds).then(() => true as const)),
    has: (key) => link.attempt(async (client) => (await client.exists(prefix + key)) === 1),
    delete: (key) => link.attempt((client) => client.del(prefix + key)),
  };
}
