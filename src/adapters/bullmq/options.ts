import type { Cluster, Redis, RedisOptions } from 'ioredis';
import type { Holder } from '../../flow/holder.js';
import type { Logger } from '../../request/log.js';

/** How long BullMQ may take to add jobs or to close. */
export const BULLMQ_DEADLINE_MS = 3000;

export interface RedisSource {
  /** This client fails at once while Redis is away. */
  readonly client: Redis | Cluster;
  readonly available: boolean;
  readonly answersInfo: boolean;
  open(options: RedisOptions): Redis | Cluster;
}

export interface BullmqOptions {
  redis: RedisSource;
  queue: string;
  prefix?: string | undefined;
  /** The queue is a source's or a sink's, so it belongs to another program, which may use BullMQ 5. */
  foreign?: boolean;
  leaseMs: number;
  holder: Holder;
  log: Logger;
}
