import type { Redis, RedisOptions } from 'ioredis';
import { within } from '../flow/deadline.js';
import { SetupError } from '../request/errors.js';
import { describeError, type Logger } from '../request/log.js';

const COMMAND_TIMEOUT_MS = 2000;
const CONNECT_WAIT_MS = 2000;
// After a failure, so that a Redis that hangs does not add its timeout to every batch.
const REST_MS = 1000;

/** A connection to Redis that fails fast. Redis only speeds things up, so nothing waits for it to come back. */
export class RedisLink {
  readonly client: Redis;
  private failing = false;
  private restUntil = 0;

  private constructor(
    private readonly create: (options: RedisOptions) => Redis,
    private readonly log: Logger,
  ) {
    // A command in the offline queue would still run, long after its caller has given up.
    this.client = this.open({ enableOfflineQueue: false, maxRetriesPerRequest: 1, commandTimeout: COMMAND_TIMEOUT_MS });
    this.client.on('error', (error) => this.noteFailure(error));
    this.client.on('ready', () => this.noteSuccess());
  }

  /** A caller's client is copied, since locks, the queue and waiting each need other options. */
  static async connect(target: string | Redis, log: Logger): Promise<RedisLink> {
    if (typeof target !== 'string' && target.options.keyPrefix) {
      throw new SetupError('BullMQ cannot use a Redis client with keyPrefix. Pass one without, and name the `queue`.');
    }
    const { Redis } = await import('ioredis');
    const link = new RedisLink(
      (options) => (typeof target === 'string' ? new Redis(target, options) : target.duplicate(options)),
      log,
    );
    const settled = new Promise((resolve) => link.client.once('ready', resolve).once('error', resolve));
    await within(CONNECT_WAIT_MS, 'Connecting to Redis', settled).catch((error) => link.noteFailure(error));
    return link;
  }

  get available(): boolean {
    return this.client.status === 'ready' && performance.now() >= this.restUntil;
  }

  /** Another connection to the same server. The caller closes it. */
  open(options: RedisOptions): Redis {
    const retryStrategy = (tries: number): number => Math.min(tries * 100, 1000);
    return this.create({ lazyConnect: false, retryStrategy, ...options }).on('error', () => undefined);
  }

  /** The answer, or `undefined` if Redis could not give one. */
  async attempt<Value>(work: (client: Redis) => Promise<Value>): Promise<Value | undefined> {
    if (!this.available) return undefined;
    try {
      const value = await work(this.client);
      this.noteSuccess();
      return value;
    } catch (error) {
      this.restUntil = performance.now() + REST_MS;
      this.noteFailure(error);
      // The connection may be half open, or lead to a primary that has become a replica.
      if (this.client.status === 'ready') this.client.disconnect(true);
      return undefined;
    }
  }

  close(): void {
    this.failing = true;
    this.client.disconnect();
  }

  private noteFailure(error: unknown): void {
    if (this.failing) return;
    this.failing = true;
    const { host, port } = this.client.options;
    this.log.warn(
      { redis: `${host}:${port}`, error: describeError(error) },
      'Redis is not usable, so work goes on without it: safely, but slower. Start it, or check REDIS_URL.',
    );
  }

  private noteSuccess(): void {
    if (this.failing) this.log.info({}, 'Redis answers again');
    this.failing = false;
  }
}

/** The braces keep all of an app's keys in one cluster slot, so one script can take many. */
export function keyPrefix(app: string): string {
  return `onceward:{${app}}`;
}
