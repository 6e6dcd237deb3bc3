import type { Holder } from '../../flow/holder.js';
import { HOLDER_LENGTH, holderOf, tokenOf } from '../../flow/holder.js';
import type { RedisConnection } from './connection.js';
import { KeySpace } from './keys.js';

// The locks of the holders from ARGV[3] on count as free. The caller is among them, since it sends the script again
// if the reply is lost, and then finds its own token.
const ACQUIRE = `
  local token, seconds, waits, free = ARGV[1], ARGV[2], {}, {}
  for i = 3, #ARGV do free[ARGV[i]] = true end
  for i, lock in ipairs(KEYS) do
    if redis.call('SET', lock, token, 'NX', 'EX', seconds) then waits[i] = 0
    elseif free[string.sub(redis.call('GET', lock), 1, ${HOLDER_LENGTH})] then
      redis.call('SET', lock, token, 'EX', seconds); waits[i] = 0
    else waits[i] = math.max(redis.call('PTTL', lock), 1) end
  end
  return waits`;

const RENEW = `
  local token, seconds = ARGV[1], ARGV[2]
  for _, lock in ipairs(KEYS) do
    if redis.call('GET', lock) == token then redis.call('EXPIRE', lock, seconds) end
  end`;

const RELEASE = `
  local token = ARGV[1]
  for _, lock in ipairs(KEYS) do
    if redis.call('GET', lock) == token then redis.call('DEL', lock) end
  end`;

type Script = (names: string[]) => Promise<number[] | undefined>;

/** Named locks that this process renews until it releases them. While Redis is away, every lock counts as free. */
export class Locks {
  private readonly token: string;
  private readonly space: KeySpace;
  private dead: Holder[] = [];
  private readonly held = new Set<string>();
  private readonly acquireNow: Script;
  private readonly releaseNow: Script;
  private readonly renewals: NodeJS.Timeout;

  constructor(
    private readonly redis: RedisConnection,
    app: string,
    leaseMs: number,
    holder: Holder,
  ) {
    const { client } = redis;
    const space = new KeySpace(app, 'lock', client.isCluster);
    this.space = space;
    this.token = tokenOf(holder);
    const script = (name: string, lua: string): Script => {
      client.defineCommand(name, { lua });
      const run = (names: string[]): Promise<number[] | null> => {
        const keys = names.map((name) => space.key(name));
        const values = [this.token, Math.ceil(leaseMs / 1000), holder, ...this.dead];
        return Reflect.get(client, name).call(client, keys.length, keys, ...values);
      };
      return (names) => redis.attempt(() => space.bySlot(names, String, run), name);
    };
    this.acquireNow = script('acquireLocks', ACQUIRE);
    this.releaseNow = script('releaseLocks', RELEASE);
    const renew = script('renewLocks', RENEW);
    // At a third of the lease, one renewal can go missing without costing the lock.
    this.renewals = setInterval(() => this.held.size > 0 && void renew([...this.held]), leaseMs / 3).unref();
  }

  /** Gives, for each name, how long another process's lock on it lasts. With 0 or no answer, the caller may go on. */
  async acquire(names: string[]): Promise<(number | undefined)[]> {
    for (const name of names) this.held.add(name);
    const waits = (await this.acquireNow(names)) ?? [];
    for (const [index, name] of names.entries()) if (waits[index]) this.held.delete(name);
    return waits;
  }

  /** From now on, the locks of exactly these holders count as free. */
  disregard(dead: Holder[]): void {
    this.dead = dead;
  }

  /** Gives who has each lock, or null where nobody does. It gives `undefined` while Redis is away. */
  async holders(names: string[]): Promise<(Holder | null)[] | undefined> {
    const { space } = this;
    const tokens = await this.redis.attempt(
      (client) => space.bySlot(names, String, (some) => client.mget(some.map((name) => space.key(name)))),
      'readLocks',
    );
    return tokens?.map((token) => token && holderOf(token));
  }

  /** Stops renewing a lock that is about to be released. */
  stopRenewing(name: string): void {
    this.held.delete(name);
  }

  /** Releases the locks, except those that were acquired again since `stopRenewing`. */
  async release(names: string[]): Promise<void> {
    const unwanted = names.filter((name) => !this.held.has(name));
    if (unwanted.length > 0) await this.releaseNow(unwanted);
  }

  close(): void {
    clearInterval(this.renewals);
  }
}
