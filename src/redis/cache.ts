import { Batcher } from '../flow/batcher.js';
import { keyPrefix, type RedisLink } from './link.js';

// Larger records would crowd a Redis that must not evict, and are rarely asked for twice.
const MAX_CACHED_LENGTH = 16 * 1024;
const MAX_WAITING_WRITES = 10_000;

interface Entry {
  key: string;
  text: string;
  ttlMs: number;
}

/** Final records that someone has asked for. A miss, or a failure, sends the caller to Postgres. */
export class ResultCache {
  private readonly prefix: string;
  private readonly reads: Batcher<string, string | null>;
  private readonly writes: Batcher<Entry, undefined>;

  constructor(
    private readonly link: RedisLink,
    app: string,
  ) {
    this.prefix = `${keyPrefix(app)}:result:`;
    this.reads = new Batcher({ limit: 512, parallel: 2 }, async (keys) => {
      return (await link.attempt((client) => client.mget(keys))) ?? [];
    });
    this.writes = new Batcher({ limit: 512 }, async (entries) => {
      await link.attempt((client) =>
        client.pipeline(entries.map(({ key, text, ttlMs }) => ['set', key, text, 'PX', ttlMs])).exec(),
      );
      return [];
    });
  }

  async get(key: string): Promise<string | undefined> {
    return this.link.available ? ((await this.reads.add(this.prefix + key)) ?? undefined) : undefined;
  }

  put(key: string, text: string, ttlMs: number): void {
    if (ttlMs < 1 || text.length > MAX_CACHED_LENGTH || this.writes.backlog > MAX_WAITING_WRITES) return;
    void this.writes.add({ key: this.prefix + key, text, ttlMs: Math.floor(ttlMs) });
  }
}
