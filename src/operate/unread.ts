import type { Subscriptions } from '../accept/subscriptions.js';
import type { RedisConnection } from '../adapters/redis/connection.js';
import { countUnreadJobs } from '../adapters/redis/unread-jobs.js';
import type { App } from '../define/app.js';
import type { UnreadQueue } from '../define/overview.js';
import { within } from '../flow/deadline.js';

const DEADLINE_MS = 2000;

export interface Queues {
  redis: RedisConnection | undefined;
  /** The app's own queue or topic, if this process has a transport. */
  own: { kind: 'bullmq' | 'kafka'; name: string } | undefined;
}

/** What waits in the app's queue and its sources, where Postgres cannot see it. */
export async function readUnread(
  app: App,
  { redis, own }: Queues,
  subscriptions: Subscriptions,
): Promise<UnreadQueue[]> {
  const orUnknown = <Value>(reading: Promise<Value> | undefined): Promise<Value | undefined> =>
    within(DEADLINE_MS, 'Reading a queue', Promise.resolve(reading)).catch(() => undefined);
  // Only a process that reads a topic knows its lag.
  const lags = Promise.all(subscriptions.readLags().map(orUnknown));
  const queues = [
    ...(own ? [{ ...own, prefix: undefined }] : []),
    ...app.sources.map((source) =>
      source.kind === 'kafka'
        ? { kind: source.kind, name: source.topic, prefix: undefined }
        : { kind: source.kind, name: source.queue, prefix: source.prefix },
    ),
  ];
  return Promise.all(
    queues.map(async ({ kind, name, prefix }) => {
      const unread =
        kind === 'kafka'
          ? (await lags).find((lag) => lag?.topic === name)?.records
          : await orUnknown(redis && countUnreadJobs(redis, name, prefix));
      return { name, unread: unread ?? null };
    }),
  );
}
