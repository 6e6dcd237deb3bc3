import type { Cluster, Redis } from 'ioredis';
import type { ClientConfig, Pool } from 'pg';
import { pino } from 'pino';
import { MAX_TOKENS } from '../accept/tokens.js';
import { KafkaTransport } from '../accept/transports/kafka.js';
import type { Transport } from '../accept/transports/transport.js';
import type { KafkaOptions } from '../adapters/kafka/client.js';
import { KafkaConnection } from '../adapters/kafka/connection.js';
import { checkTopicName } from '../adapters/kafka/topics.js';
import type { Driver } from '../adapters/postgres/driver.js';
import { openEmbedded } from '../adapters/postgres/embedded-driver.js';
import { NotifyChannel } from '../adapters/postgres/notify-channel.js';
import { borrowPool, openPool } from '../adapters/postgres/pool-driver.js';
import { Postgres } from '../adapters/postgres/postgres.js';
import { StatementNames } from '../adapters/postgres/prepared.js';
import { RedisCache } from '../adapters/redis/cache.js';
import { RedisChannel } from '../adapters/redis/channel.js';
import { RedisConnection } from '../adapters/redis/connection.js';
import type { ExpiringKeys } from '../adapters/redis/expiring-keys.js';
import { redisExpiringKeys } from '../adapters/redis/expiring-keys.js';
import { Locks } from '../adapters/redis/locks.js';
import { dialerOf, isCluster } from '../adapters/redis/target.js';
import type { App } from '../define/app.js';
import { checkWhole } from '../define/definition.js';
import { hasSteps, isTransition } from '../define/kinds.js';
import type { Channel } from '../flow/channel.js';
import type { Clock } from '../flow/clock.js';
import type { Holder } from '../flow/holder.js';
import { newHolder } from '../flow/holder.js';
import { SetupError } from '../request/errors.js';
import { describeError, type Logger } from '../request/log.js';
import { checkHashTag, Endpoints } from './endpoints.js';
import { kafkaSetup } from './kafka-options.js';
import { MIN_LEASE_MS, settings } from './settings.js';

export interface ConnectOptions {
  /** A URL, your own pool, or `{ dataDir }` for PGlite (in memory without a folder). Default: `DATABASE_URL`. */
  database?: string | Pool | { dataDir?: string | undefined } | undefined;
  /** A URL, your own client, or `null` for none. Default: `REDIS_URL`. */
  redis?: string | Redis | Cluster | null | undefined;
  /** Brokers or your own client, or `null` for none. Default: `KAFKA_BROKERS` and the other `KAFKA_` variables. */
  kafka?: KafkaOptions | null | undefined;
  /** `null` for none. Default: `ONCEWARD_TRANSPORT`, or BullMQ if there is Redis, or else Kafka if there is that. */
  transport?: 'bullmq' | 'kafka' | null | undefined;
  /** The name of the queue or topic. Default: `ONCEWARD_QUEUE`, or `onceward-<app>`, in braces on Redis Cluster. */
  queue?: string | undefined;
  /** A frozen or unreachable worker's request runs again after about this long. Default: `ONCEWARD_LEASE_MS`, or 15,000. */
  leaseMs?: number | undefined;
  /** Default: `ONCEWARD_POOL_SIZE`, or 10, or more if a command's `concurrency` needs it. */
  poolSize?: number | undefined;
  /** Whether a pool that Onceward opens sends statements without waiting for answers. Default: `ONCEWARD_PIPELINE`, or true. */
  pipeline?: boolean | undefined;
  /**
   * Whether the SQL of commands is prepared by name, which spares Postgres planning it each time. Default:
   * `ONCEWARD_PREPARE`, or false.
   */
  prepare?: boolean | undefined;
  /** The most unused tokens that one scope may hold. Default: `ONCEWARD_MAX_TOKENS`, or 50,000. */
  maxTokens?: number | undefined;
  /** Default: warnings and errors, as pino JSON on stderr. */
  logger?: Logger | undefined;
}

/** The outside world. Only Postgres is needed. */
export interface Adapters {
  postgres: Postgres;
  log: Logger;
  holder: Holder;
  /** How to open a connection outside the pool. PGlite has none. */
  clientConfig?: ClientConfig | undefined;
  endpoints: Endpoints;
  transport?: Transport;
  /** The name of the app's own queue, if that is on BullMQ. */
  bullmqQueue?: string;
  /** The name of the app's own topic, if that is on Kafka. */
  kafkaTopic?: string | undefined;
  redis?: RedisConnection;
  locks?: Locks;
  cache?: RedisCache;
  /** Tells callers of changed requests. */
  channel?: Channel;
  /** Tells workers of workflows that have been woken. */
  wokenChannel?: Channel;
  clock?: Clock;
  /** The clock of the `runAt` that a caller gives to `submit`. Default: `clock`. */
  callersClock?: Clock;
  /** The testing kit sets this, since it fires schedules itself as it moves its clock. */
  ticksByHand?: boolean;
  tokenStore?: ExpiringKeys;
  maxTokens?: number;
}

export type OpenAdapters = Adapters & { close(): Promise<void> };

/** Postgres and nothing else, whatever the environment says. */
export function bareAdapters(postgres: Postgres, log: Logger): Adapters {
  return { postgres, log, holder: newHolder(), endpoints: new Endpoints(undefined, undefined) };
}

export async function openAdapters(app: App, options: ConnectOptions): Promise<OpenAdapters> {
  const log = options.logger ?? pino({ level: 'warn' }, process.stderr);
  const leaseMs = checkWhole('leaseMs', options.leaseMs ?? settings.leaseMs(), MIN_LEASE_MS);
  const maxTokens = checkWhole('maxTokens', options.maxTokens ?? settings.maxTokens() ?? MAX_TOKENS);
  const redisTarget = options.redis === undefined ? settings.redisUrl() : options.redis;
  const kafkaOptions = kafkaSetup(options.kafka);
  const chosen = chooseTransport(options, { bullmq: Boolean(redisTarget), kafka: Boolean(kafkaOptions) });
  const queue = queueName(app, options, chosen, Boolean(redisTarget && isCluster(redisTarget)));
  const kafka = kafkaOptions && new KafkaConnection(kafkaOptions, leaseMs, log);
  const topic =
    kafka && chosen === 'kafka' ? new KafkaTransport(kafka, queue, kafkaOptions.groupId ?? queue) : undefined;

  const { driver, config } = await openDatabase(app, options, statementNames(options, log));
  const postgres = new Postgres(driver, leaseMs);
  const holder = newHolder();
  const common = { postgres, log, holder, clientConfig: config, maxTokens };
  try {
    await reach(postgres, config);
    if (!redisTarget) {
      const channel = config && new NotifyChannel(postgres, config, app.name, log);
      const close = async (): Promise<void> => void (await Promise.all([kafka?.close(), driver.close()]));
      const wokenChannel = config && new NotifyChannel(postgres, config, `${app.name} woken`, log);
      return {
        ...common,
        channel,
        wokenChannel,
        endpoints: new Endpoints(undefined, kafka),
        transport: topic,
        kafkaTopic: topic && queue,
        close,
      };
    }
    const bullmq = chosen === 'bullmq' ? await import('../accept/transports/bullmq.js') : undefined;
    const ssl = typeof redisTarget === 'string' ? settings.redisSsl() : undefined;
    const redis = await RedisConnection.connect(await dialerOf(redisTarget, ssl), log);
    const locks = new Locks(redis, app.name, leaseMs, holder);
    return {
      ...common,
      redis,
      bullmqQueue: bullmq && queue,
      kafkaTopic: topic && queue,
      locks,
      cache: app.cacheMs > 0 ? new RedisCache(redis, app.name, 'result') : undefined,
      channel: new RedisChannel(redis, app.name, 'settled'),
      wokenChannel: new RedisChannel(redis, app.name, 'woken'),
      tokenStore: redisExpiringKeys(redis, app.name, 'token'),
      endpoints: new Endpoints({ redis, queue, leaseMs, holder, log }, kafka),
      transport: bullmq ? new bullmq.BullmqTransport({ redis, queue, leaseMs, holder, log }) : topic,
      async close() {
        locks.close();
        redis.close();
        await Promise.all([kafka?.close(), driver.close()]);
      },
    };
  } catch (error) {
    await driver.close();
    throw error;
  }
}

type TransportName = 'bullmq' | 'kafka';

function chooseTransport(
  { transport }: ConnectOptions,
  has: Record<TransportName, boolean>,
): TransportName | undefined {
  if (transport === null) return undefined;
  const name = transport ? '`transport`' : 'ONCEWARD_TRANSPORT';
  const chosen = transport ?? settings.transport() ?? (['bullmq', 'kafka'] as const).find((one) => has[one]);
  if (chosen && !Object.hasOwn(has, chosen)) throw new SetupError(`${name} must be one of bullmq, kafka.`);
  if (chosen === 'bullmq' && !has.bullmq) throw new SetupError(`${name} is bullmq, which needs Redis. Set REDIS_URL.`);
  if (chosen === 'kafka' && !has.kafka) throw new SetupError(`${name} is kafka, which needs KAFKA_BROKERS.`);
  return chosen;
}

function queueName(app: App, options: ConnectOptions, transport: TransportName | undefined, cluster: boolean): string {
  const tagged = cluster && transport === 'bullmq';
  const queue = options.queue ?? settings.queue() ?? (tagged ? `{onceward-${app.name}}` : `onceward-${app.name}`);
  if (transport === 'kafka') checkTopicName(queue);
  if (!/^[\w.{}-]+$/.test(queue)) throw new SetupError('The queue name takes letters, digits and . - _ { } only.');
  if (tagged) checkHashTag('The queue', queue);
  return queue;
}

function statementNames({ prepare = settings.prepare() }: ConnectOptions, log: Logger): StatementNames | undefined {
  if (typeof prepare !== 'boolean') throw new SetupError('`prepare` must be true or false.');
  const remedy = 'Turn `prepare` off, or have the pooler keep prepared statements.';
  const warn = (error: unknown): void =>
    log.warn({ error: describeError(error), remedy }, 'statements are no longer prepared by name');
  return prepare ? new StatementNames(warn) : undefined;
}

async function openDatabase(
  app: App,
  options: ConnectOptions,
  names: StatementNames | undefined,
): Promise<{ driver: Driver; config?: ClientConfig }> {
  const database = options.database ?? settings.databaseUrl();
  if (!database) {
    throw new SetupError('No database is set. Set DATABASE_URL, such as postgres://user:password@host:5432/name.');
  }
  if (typeof database === 'string') {
    // Only these commands hold a connection for each of their slots.
    const handlers = [...app.commands.values()].filter((command) => !isTransition(command) && !hasSteps(command));
    const enough = Math.max(10, ...handlers.map(({ concurrency = 0 }) => concurrency + 4));
    const size = checkWhole('poolSize', options.poolSize ?? settings.poolSize() ?? enough, 3);
    const pipeline = options.pipeline ?? settings.pipeline();
    if (typeof pipeline !== 'boolean') throw new SetupError('`pipeline` must be true or false.');
    return { driver: openPool(database, size, pipeline, names), config: { connectionString: database } };
  }
  if (!('connect' in database)) return { driver: await openEmbedded(database.dataDir) };
  if (!database.options) throw new SetupError('`database` must be a pg Pool, not a single client.');
  return { driver: borrowPool(database, names), config: database.options };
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
