import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { Kafka, type RawRecord } from '../support/kafka/kafka.js';
import { until } from '../support/until.js';
import { PARTITIONS, QUEUE, type Stage } from './stage.js';

const BATCH = 500;
const PACK = 10;

/** Writes straight to the topic and the queue, one batch at a time on each, until the broker has confirmed it. */
export class Producers {
  readonly #records: RawRecord[] = [];
  readonly #messages: unknown[] = [];
  readonly #kafka: Kafka;
  readonly #redis: Redis;
  readonly #queue: Queue;
  #adding: Promise<unknown> | undefined;
  #paused = false;
  #closed = false;

  constructor(stage: Stage) {
    this.#kafka = new Kafka(stage.broker.addresses);
    this.#redis = new Redis(stage.redis.url, { retryStrategy: () => 50 }).on('error', () => {});
    this.#queue = new Queue(QUEUE, { connection: this.#redis }).on('error', () => {});
    void this.#pump(() => this.#sendRecords());
    void this.#pump(() => {
      if (!this.#paused) this.#adding = this.#addJobs();
      return this.#adding;
    });
  }

  get waiting(): number {
    return this.#records.length + this.#messages.length;
  }

  toKafka(account: number, value: unknown): void {
    this.#records.push({ value, partition: account % PARTITIONS });
  }

  toBullmq(message: unknown): void {
    this.#messages.push(message);
  }

  unfinishedJobs(): Promise<number> {
    return this.#queue.getJobCountByTypes('waiting', 'active', 'delayed');
  }

  /** Sends again the jobs that were in Redis when it lost them, and no others: those are the product's to keep. */
  async throughLoss(lose: () => Promise<void>): Promise<void> {
    this.#paused = true;
    try {
      await this.#adding?.catch(() => undefined);
      const list = `local jobs = {}
        for _, state in ipairs({ 'wait', 'active' }) do
          for _, id in ipairs(redis.call('LRANGE', ARGV[1] .. state, 0, -1)) do
            local job = redis.call('HMGET', ARGV[1] .. id, 'name', 'data')
            if job[1] == 'raw' then jobs[#jobs + 1] = job[2] end
          end
        end
        return jobs`;
      const jobs = (await until(() => this.#redis.eval(list, 0, `bull:${QUEUE}:`))) as string[];
      await lose();
      for (const job of jobs) this.#messages.push(...[JSON.parse(job)].flat());
    } finally {
      this.#paused = false;
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#redis.disconnect();
    await Promise.allSettled([this.#queue.close(), this.#kafka.close()]);
  }

  async #pump(send: () => Promise<unknown> | undefined): Promise<void> {
    while (!this.#closed) {
      await send()?.catch(() => undefined);
      await sleep(25);
    }
  }

  async #sendRecords(): Promise<void> {
    const records = this.#records.slice(0, BATCH);
    if (records.length > 0) await this.#kafka.send(records, QUEUE);
    this.#records.splice(0, records.length);
  }

  async #addJobs(): Promise<void> {
    const messages = this.#messages.slice(0, BATCH);
    const jobs = [];
    for (let at = 0; at < messages.length; at += PACK) {
      const pack = messages.slice(at, at + PACK);
      jobs.push({ name: 'raw', data: pack.length > 1 ? pack : pack[0] });
    }
    if (jobs.length > 0) await this.#queue.addBulk(jobs);
    this.#messages.splice(0, messages.length);
  }
}
