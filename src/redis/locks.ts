import { randomUUID } from 'node:crypto';
import { Batcher } from '../flow/batcher.js';
import type { Line } from '../request/identity.js';
import { KeySpace } from './keys.js';
import type { RedisLink } from './link.js';

// If the reply is lost, the client sends the script again and finds its own token. That counts as acquired.
const ACQUIRE = `
  local token, seconds, waits = ARGV[1], ARGV[2], {}
  for i, lock in ipairs(KEYS) do
    if redis.call('SET', lock, token, 'NX', 'EX', seconds) then waits[i] = 0
    elseif redis.call('GET', lock) == token then redis.call('EXPIRE', lock, seconds); waits[i] = 0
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

type Script = (lines: Line[]) => Promise<number[] | undefined>;

/** Keeps duplicates and rivals in other processes away from the database. Postgres does not rely on it. */
export class Locks {
  private readonly token = randomUUID();
  private readonly held = new Set<Line>();
  private readonly acquiring: Batcher<Line[], number[]>;
  private readonly releasing: Batcher<Line[], number[]>;
  private readonly renewals: NodeJS.Timeout;

  constructor(link: RedisLink, app: string, leaseMs: number) {
    const { client } = link;
    const space = new KeySpace(app, 'lock', client.isCluster);
    const script = (name: string, lua: string): Script => {
      client.defineCommand(name, { lua });
      const run = (lines: Line[]): Promise<number[] | null> => {
        const keys = lines.map((line) => space.key(line));
        return Reflect.get(client, name).call(client, keys.length, keys, this.token, Math.ceil(leaseMs / 1000));
      };
      return (lines) => link.attempt(() => space.bySlot(lines, String, run));
    };
    this.acquiring = batched(script('acquireLocks', ACQUIRE));
    this.releasing = batched(script('releaseLocks', RELEASE));
    const renew = script('renewLocks', RENEW);
    // At a third of the lease, one renewal can go missing without costing the lock.
    this.renewals = setInterval(() => this.held.size > 0 && void renew([...this.held]), leaseMs / 3).unref();
  }

  /** For each line, 0 if the caller may go on, or else how long its holder's lock lasts. */
  async acquire(lines: Line[]): Promise<number[]> {
    const waits = await this.acquiring.add(lines);
    for (const [index, line] of lines.entries()) if (waits[index] === 0) this.held.add(line);
    return waits;
  }

  async release(lines: Line[]): Promise<void> {
    for (const line of lines) this.held.delete(line);
    await this.releasing.add(lines);
  }

  close(): void {
    clearInterval(this.renewals);
  }
}

function batched(script: Script): Batcher<Line[], number[]> {
  return new Batcher({ limit: 1024, parallel: 2, weigh: (lines) => lines.length }, async (groups) => {
    const answers = (await script(groups.flat())) ?? [];
    let next = 0;
    return groups.map((lines) => lines.map(() => answers[next++] ?? 0));
  });
}
