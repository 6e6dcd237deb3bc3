import { type Job, type JobJson, WaitingError, Worker } from 'bullmq';
import { pause, within } from '../../flow/deadline.js';
import { holderOf, tokenOf } from '../../flow/holder.js';
import { FailureStreak } from '../../telemetry/failure-streak.js';
import type { Consumer, Receive } from '../messages.js';
import type { BullmqOptions } from './options.js';
import { BULLMQ_DEADLINE_MS } from './options.js';
import { afterFetch } from './version-5.js';

// BullMQ fetches one job at a time, so batches can only form from jobs that are open together.
const OPEN_JOBS = 128;
// No further job is fetched while the open ones hold this much.
const OPEN_BYTES = 32 * 1024 * 1024;

/** Leaves a job's data as text. BullMQ's own parsing would fail outside the processor, and round large numbers. */
class TextWorker extends Worker<string> {
  onFetch?: (fetched?: JobJson) => Promise<void>;

  protected override async nextJobFromJobData(fetched?: JobJson, id?: string, token?: string): Promise<Job<string>> {
    await this.onFetch?.(fetched);
    return super.nextJobFromJobData(fetched, id, token);
  }

  protected override createJob(stored: JobJson, id: string): Job<string> {
    const job = super.createJob({ ...stored, data: '{}' }, id);
    // A producer's `removeOnComplete: false` would keep the job in Redis for good, although Postgres has the record.
    job.opts.removeOnComplete ||= true;
    return Object.assign(job, { data: stored.data ?? '' });
  }
}

/** Counts a job from its fetch on, since BullMQ fetches all that its concurrency allows before it processes one. */
class BoundedWorker extends TextWorker {
  private openBytes = 0;

  protected override async nextJobFromJobData(data?: JobJson, id?: string, token?: string): Promise<Job<string>> {
    const job = await super.nextJobFromJobData(data, id, token);
    if (job) this.count(job.data.length);
    return job;
  }

  override processJob(job: Job<string>, token: string, mayFetch?: () => boolean): ReturnType<TextWorker['processJob']> {
    const { length } = job.data;
    return super.processJob(job, token, mayFetch).finally(() => this.count(-length));
  }

  private count(bytes: number): void {
    this.openBytes += bytes;
    this.concurrency = this.openBytes < OPEN_BYTES ? OPEN_JOBS : 1;
  }
}

/** BullMQ pauses only after a lost connection. A command that Redis refuses would be sent again at once, without end. */
class PacedWorker extends BoundedWorker {
  /** It is set before the first fetch, which waits for the connection. */
  pacing!: { fetches: FailureStreak; closing: AbortSignal; lastError?: unknown };

  protected override async moveToActive(token: string, name?: string): Promise<Job<string>> {
    try {
      const job = await super.moveToActive(token, name);
      this.pacing.fetches.succeeded();
      return job;
    } catch (error) {
      await this.pauseAfter(error);
      throw error;
    }
  }

  /** BullMQ gives no length after its blocking wait for a job has failed. It has emitted the error by then. */
  override delay(ms?: number, controller?: Parameters<Worker['delay']>[1]): Promise<void> {
    const { lastError } = this.pacing;
    return ms === undefined && isReply(lastError) ? this.pauseAfter(lastError) : super.delay(ms, controller);
  }

  private async pauseAfter(error: unknown): Promise<void> {
    const { fetches, closing } = this.pacing;
    this.pacing.lastError = undefined;
    if (!closing.aborted) await pause(fetches.failed(error), closing);
  }
}

function isReply(error: unknown): boolean {
  return error instanceof Error && error.name === 'ReplyError';
}

export function consumeQueue(options: BullmqOptions, receive: Receive): Consumer {
  const { redis, queue, prefix = 'bull', leaseMs, log } = options;
  const connection = redis.open({ maxRetriesPerRequest: null, enableOfflineQueue: true, commandTimeout: undefined });
  const closing = new AbortController();
  const streak = { loop: `queue ${queue}`, pause: { baseMs: 100, maxMs: 5000 } };
  const warning = 'cannot take jobs; trying again. Run "onceward doctor" for the remedy';
  const fetches = new FailureStreak(log, { ...streak, warning, unreadyAfter: 2 });
  const otherErrors = new FailureStreak(log, { ...streak, warning: 'BullMQ reported an error' });
  const processor = async (job: Job<string>, token?: string): Promise<void> => {
    try {
      const labels = { id: String(job.id), name: job.name, key: null, headers: {} };
      const firstDelivery = job.attemptsStarted <= 1 && !job.stalledCounter;
      await receive([{ origin: `bullmq:${queue}:${job.id}`, body: Buffer.from(job.data), labels, firstDelivery }]);
    } catch {
      // The job goes back to the queue and never fails, since its producer may have allowed it only one attempt.
      // If moving it fails too, BullMQ delivers it again as a stalled job.
      await job.moveToWait(token).catch(() => undefined);
      throw new WaitingError();
    }
  };
  const worker = new PacedWorker(queue, processor, {
    connection,
    prefix,
    concurrency: OPEN_JOBS,
    lockDuration: leaseMs,
    stalledInterval: Math.ceil(leaseMs / 4),
    // By default a second stall fails the job for good.
    maxStalledCount: 1e9,
    removeOnComplete: { count: 0 },
    runRetryDelay: 1000,
    // The check sends INFO, and a worker that is refused it never starts. Without it, delayed jobs run up to 1 s late.
    skipVersionCheck: !redis.answersInfo,
  });
  // The token of each job's lock begins with the worker's id.
  Object.assign(worker, { id: tokenOf(options.holder) });
  worker.pacing = { fetches, closing: closing.signal };
  worker.on('error', (error) => {
    worker.pacing.lastError = error;
    // A lost connection and a failing fetch have their own warnings.
    if (connection.status === 'ready' && !fetches.failing && !closing.signal.aborted) otherErrors.failed(error);
  });
  if (options.foreign) worker.onFetch = (fetched) => afterFetch(options, connection, fetched);
  return {
    problem() {
      if (connection.status !== 'ready' || !redis.available) return `Redis is not usable, so ${queue} cannot be read.`;
      const { failing } = fetches;
      if (failing?.unready) return failing.problem;
      return worker.isRunning() ? undefined : `The consumer of ${queue} has stopped.`;
    },
    async redeliver(dead) {
      const { client } = redis;
      const giveBack = async (id: string): Promise<void> => {
        const token = await client.get(`${worker.toKey(id)}:lock`);
        if (!token || !dead.includes(holderOf(token))) return;
        // This fails if another worker has been quicker.
        await worker
          .getBackend()
          .moveJobFromActiveToWait(id, token)
          .catch(() => undefined);
      };
      const active = await client.lrange(worker.toKey('active'), 0, -1);
      await within(BULLMQ_DEADLINE_MS, 'Giving jobs back', Promise.all(active.map(giveBack)));
    },
    async close() {
      closing.abort();
      // With Redis away, a graceful close would wait for acknowledgements without end.
      await within(BULLMQ_DEADLINE_MS, 'Closing', worker.close(connection.status !== 'ready')).catch(() => {
        worker.disconnect().catch(() => undefined);
      });
      connection.disconnect();
    },
  };
}
