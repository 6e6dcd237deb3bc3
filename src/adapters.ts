import type { Redis } from 'ioredis';
import type { ClientConfig, Pool } from 'pg';
import { pino } from 'pino';
import type { App } from './app/app.js';
import { checkWhole } from './app/definition.js';
import type { Adapters } from './pipeline/pipeline.js';
import type { Driver } from './postgres/driver.js';
import { openEmbedded } from './postgres/embedded-driver.js';
import { NotifyChannel } from './postgres/notify-channel.js';
import { borrowPool, openPool } from './postgres/pool-driver.js';
import { Postgres } from './postgres/postgres.js';
import { ResultCache } from './redis/cache.js';
import { RedisChannel } from './redis/channel.js';
import { RedisLink } from './redis/link.js';
import { Locks } from './redis/locks.js';
import { redisTokens } from './redis/tokens.js';
import { SetupError } from './request/errors.js';
import { describeError, type Logger } from './request/log.js';
import { MIN_LEASE_MS, settings } from './settings.js';
import { Endpoints } from './transport/endpoints.js';

export interface ConnectOptions {
  /** A URL, your own pool, or `{ dataDir }` for PGlite (in memory without a folder). Default: `DATABASE_URL`. */
  database?: string | Pool | { dataDir?: string | undefined } | undefined;
  /** A URL, your own client, or `null` for none. Default: `REDIS_URL`. */
  redis?: string | Redis | null | undefined;
  /** The name of the queue. Default: `ONCEWARD_QUEUE`, or `onceward-<app>`. */
  queue?: string | undefined;
  /** A dead worker's request runs again after about this long. Default: `ONCEWARD_LEASE_MS`, or 15,000. */
  leaseMs?: number | undefined;
  /** Default: `ONCEWARD_POOL_SIZE`, or 10, or more if a command's `concurrency` needs it. */
  poolSize?: number | undefined;
  /** Default: warnings and errors, as pino JSON on stderr. */
  logger?: Logger | undefined;
}

export type OpenAdapters = Adapters & { close(): Promise<void> };

export async function openAdapters(app: App, options: ConnectOptions): Promise<OpenAdapters> {
  const log = options.logger ?? pino({ level: 'warn' }, process.stderr);
  const leaseMs = checkWhole('leaseMs', options.leaseMs ?? settings.leaseMs(), MIN_LEASE_MS);
  const redisTarget = options.redis === undefined ? settings.redisUrl() : options.redis;
  const queue = options.queue ?? settings.queue() ?? `onceward-${app.name}`;
  checkTransport(Boolean(redisTarget), queue);

  const { driver, config } = await openDatabase(app, options);
  const postgres = new Postgres(driver, leaseMs);
  try {
    await reach(postgres, config);
    if (!redisTarget) {
      const channel = config && new NotifyChannel(postgres, config, app.name);
      return { postgres, log, channel, endpoints: new Endpoints(undefined, undefined), close: () => driver.close() };
    }
    const { BullmqTransport } = await import('./transport/bullmq.js');
    const redis = await RedisLink.connect(redisTarget, log);
    const locks = new Locks(redis, app.name, leaseMs);
    return {
      postgres,
      log,
      locks,
      cache: app.cacheMs > 0 ? new ResultCache(redis, app.name) : undefined,
      channel: new RedisChannel(redis, app.name),
      tokenStore: redisTokens(redis, app.name),
      endpoints: new Endpoints({ redis, queue, leaseMs, log }, undefined),
      transport: new BullmqTransport({ redis, queue, leaseMs, log }),
      async close() {
        locks.close();
        redis.close();
        await driver.close();
      },
    };
  } catch (error) {
    await driver.close();
    throw error;
  }
}

function checkTransport(hasRedis: boolean, queue: string): void {
  const transport = settings.transport();
  if (transport !== undefined && transport !== 'bullmq') throw new SetupError('ONCEWARD_TRANSPORT must be bullmq.');
  if (transport && !hasRedis) throw new SetupError('ONCEWARD_TRANSPORT is bullmq, which needs Redis. Set REDIS_URL.');
  if (!/^[\w.{}-]+$/.test(queue)) throw new SetupError('The queue name takes letters, digits and . - _ { } only.');
}

async function openDatabase(app: App, options: ConnectOptions): Promise<{ driver: Driver; config?: ClientConfig }> {
  const database = options.database ?? settings.databaseUrl();
  if (!database) {
    throw new SetupError('No database is set. Set DATABASE_URL, such as postgres://user:password@host:5432/name.');
  }
  if (typeof database === 'string') {
    const handlers = [...app.commands.values()].filter(({ kind }) => kind === 'handler');
    const enough = Math.max(10, ...handlers.map(({ concurrency = 0 }) => concurrency + 4));
    const size = checkWhole('poolSize', options.poolSize ?? settings.poolSize() ?? enough, 3);
    return { driver: openPool(database, size), config: { connectionString: database } };
  }
  if (!('connect' in database)) return { driver: await openEmbedded(database.dataDir) };
  if (!database.options) throw new SetupError('`database` must be a pg Pool, not a single client.');
  return { driver: borrowPool(database), config: database.options };
}

async function reach(postgres: Postgres, config: ClientConfig | undefined): Promise<void> {
  try {
    await postgres.query({ text: 'select' });
  } catch (error) {
    const url = config?.connectionString;
    const where = url && URL.canParse(url) ? ` at ${new URL(url).host}` : '';
    const cause = describeError((error as Error).cause ?? error);
    throw new SetupError(`Cannot use Postgres${where} (${cause}). Start it, or check DATABASE_URL.`);
  }
}
