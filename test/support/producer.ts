import { Queue } from 'bullmq';
import { Redis } from 'ioredis';

/** Writes straight to a BullMQ queue, as a service that knows nothing of this library would. */
export class Producer {
  readonly queue: Queue;
  readonly #connection: Redis;

  constructor(redisUrl: string, queueName: string) {
    this.#connection = new Redis(redisUrl).on('error', () => {});
    this.queue = new Queue(queueName, { connection: this.#connection }).on('error', () => {});
  }

  /** One job for each argument: an envelope, an array of envelopes, or rubbish. */
  async send(...jobs: unknown[]): Promise<void> {
    await this.queue.addBulk(jobs.map((data) => ({ name: 'raw', data })));
  }

  /** How many jobs no worker has acknowledged yet. */
  unfinished(): Promise<number> {
    return this.queue.getJobCountByTypes('waiting', 'active', 'delayed', 'prioritized');
  }

  async close(): Promise<void> {
    this.#connection.disconnect();
    await this.queue.close();
  }
}
