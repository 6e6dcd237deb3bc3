import { type Job, type JobJson, Queue, WaitingError, Worker } from 'bullmq';
import type { Redis, RedisOptions } from 'ioredis';
import { chunks } from '../flow/batcher.js';
import { within } from '../flow/deadline.js';
import { describeError, type Logger } from '../request/log.js';
import { type Consumer, type Outgoing, packShare, type Receive, type Transport } from './transport.js';

// BullMQ fetches one job at a time, so batches can only form from jobs that are open together.
const OPEN_JOBS = 128;
const DEADLINE_MS = 3000;

export interface RedisSource {
  /** Fails at once while Redis is away. */
  readonly client: Redis;
  readonly available: boolean;
  open(options: RedisOptions): Redis;
}

export interface BullmqOptions {
  redis: RedisSource;
  queue: string;
  leaseMs: number;
  log: Logger;
}

/** Each delivery is a job of its own. A job id as the dedup key would hide conflicts and end with the job. */
export class BullmqTransport implements Transport {
  private queue: Queue | undefined;

  constructor(private readonly options: BullmqOptions) {}

  get available(): boolean {
    return this.options.redis.available;
  }

  async publish(messages: Outgoing[]): Promise<void> {
    const jobs = chunks(messages, 1, packShare).map((pack) => ({
      name: 'onceward',
      data: pack.map(({ envelope }) => envelope),
      opts: { removeOnComplete: true },
    }));
    this.queue ??= new Queue(this.options.queue, { connection: this.options.redis.client }).on(
      'error',
      () => undefined,
    );
    try {
      await within(DEADLINE_MS, 'Adding jobs', this.queue.addBulk(jobs));
    } catch (error) {
      // A queue whose start failed stays broken, even after Redis is back.
      await this.close();
      throw error;
    }
  }

  async consume(receive: Receive): Promise<Consumer> {
    return consumeQueue(this.options, (job) =>
      receive([{ origin: `bullmq:${this.options.queue}:${job.id}`, body: Buffer.from(job.data) }]),
    );
  }

  async close(): Promise<void> {
    const { queue } = this;
    this.queue = undefined;
    if (queue) await within(DEADLINE_MS, 'Closing the queue', queue.close()).catch(() => undefined);
  }
}

/** Leaves a job's data as text. BullMQ's own parsing would fail outside the processor, and round large numbers. */
class TextWorker extends Worker<string> {
  protected override createJob(stored: JobJson, id: string): Job<string> {
    return Object.assign(super.createJob({ ...stored, data: '{}' }, id), { data: stored.data ?? '' });
  }
}

function consumeQueue(
  { redis, queue, leaseMs, log }: BullmqOptions,
  process: (job: Job<string>) => Promise<void>,
): Consumer {
  const connection = redis.open({ maxRetriesPerRequest: null, enableOfflineQueue: true, commandTimeout: undefined });
  const processor = async (job: Job<string>, token?: string): Promise<void> => {
    try {
      await process(job);
    } catch {
      // Never fail a job: another producer's may have one attempt only. If this fails too, it comes back as stalled.
      await job.moveToWait(token).catch(() => undefined);
      throw new WaitingError();
    }
  };
  const worker = new TextWorker(queue, processor, {
    connection,
    concurrency: OPEN_JOBS,
    lockDuration: leaseMs,
    stalledInterval: Math.ceil(leaseMs / 4),
    // By default a second stall fails the job for good.
    maxStalledCount: 1e9,
    removeOnComplete: { count: 0 },
    runRetryDelay: 1000,
  });
  worker.on('error', (error) => log.debug({ queue, error: describeError(error) }, 'BullMQ reported an error'));
  return {
    problem() {
      if (connection.status !== 'ready' || !redis.available) return `Redis is not usable, so ${queue} cannot be read.`;
      return worker.isRunning() ? undefined : `The consumer of ${queue} has stopped.`;
    },
    async close() {
      // With Redis away, a gentle close would wait for acknowledgements without end.
      await within(DEADLINE_MS, 'Closing', worker.close(connection.status !== 'ready')).catch(() => {
        worker.disconnect().catch(() => undefined);
      });
      connection.disconnect();
    },
  };
}
