import { backoffMs } from '../../flow/backoff.js';
import { pause, unlessAborted, within } from '../../flow/deadline.js';
import { SetupError } from '../../request/errors.js';
import { describeError, type Logger } from '../../request/log.js';
import type { Consumer, Receive } from '../messages.js';
import type { KafkaSession } from './kafkajs.js';
import { Partitions } from './partitions.js';
import { ensureTopic, readLag, type WantedTopic } from './topics.js';

const PARTITIONS_AT_ONCE = 16;
const FIRST_ANSWER_MS = 5000;
const CHECK_MS = 1000;
const REJOIN_PAUSE = { baseMs: 250, maxMs: 2000 };

export interface Subscription extends WantedTopic {
  groupId: string;
}

export interface MemberDependencies {
  openSession(): Promise<KafkaSession>;
  /** How long the group waits for a silent member. */
  sessionMs: number;
  partitions: number | undefined;
  log: Logger;
}

/** One member of a consumer group. Whatever stops it, it logs the fault and joins again. */
export class GroupMember implements Consumer {
  private readonly closing = new AbortController();
  private readonly partitions: Partitions;
  private running: Promise<void> | undefined;
  private fault: string | undefined = 'it has not joined its group yet';
  private lastAnswerAt = 0;
  private failures = 0;

  constructor(
    private readonly subscription: Subscription,
    receive: Receive,
    private readonly dependencies: MemberDependencies,
  ) {
    this.partitions = new Partitions(receive);
  }

  /**
   * Throws if the broker says at once that the setup is wrong. An unreachable broker does not make it throw, and is
   * reported by `problem`.
   */
  async start(): Promise<void> {
    const firstAnswer = new Promise<unknown>((answered) => {
      this.running = this.keepRunning(answered);
    });
    const answer = await within(FIRST_ANSWER_MS, 'Reaching Kafka', firstAnswer).catch(() => undefined);
    if (!(answer instanceof SetupError)) return;
    await this.close();
    throw answer;
  }

  problem(): string | undefined {
    const silent = this.silentMs > this.dependencies.sessionMs ? 'the broker does not answer' : undefined;
    const fault = this.closing.signal.aborted ? 'its consumer is closed' : (this.fault ?? silent);
    return fault && `The Kafka topic ${this.subscription.topic} cannot be read: ${fault.replace(/\.$/, '')}.`;
  }

  async lag(): Promise<{ topic: string; group: string; records: number }> {
    const { topic, groupId } = this.subscription;
    const session = await this.dependencies.openSession();
    try {
      const records = await within(FIRST_ANSWER_MS, 'Reading the lag', readLag(session.admin(), topic, groupId));
      return { topic, group: groupId, records };
    } finally {
      void session.end();
    }
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.running;
  }

  private get silentMs(): number {
    return performance.now() - this.lastAnswerAt;
  }

  private async keepRunning(answered: (error?: unknown) => void): Promise<void> {
    const { signal } = this.closing;
    const { topic } = this.subscription;
    while (!signal.aborted) {
      let session: KafkaSession | undefined;
      try {
        session = await this.dependencies.openSession();
        await this.consumeUntilFailure(session, answered);
      } catch (error) {
        answered(error);
        const fault = error instanceof SetupError ? error.message : describeError(error);
        if (fault !== this.fault && !signal.aborted) {
          this.dependencies.log.warn({ topic, error: fault }, 'cannot read from Kafka; trying again');
        }
        this.fault = fault;
      }
      await session?.end();
      await pause(backoffMs(REJOIN_PAUSE, this.failures++), signal);
    }
  }

  /** Consumes until something goes wrong, or this member is closed. */
  private async consumeUntilFailure(session: KafkaSession, onTopic: () => void): Promise<void> {
    const { topic, groupId } = this.subscription;
    const { sessionMs, partitions } = this.dependencies;
    const ended = new AbortController();
    const end = (error: unknown): void => ended.abort(error);
    const alive = (): void => void (ended.signal.aborted || this.noteBrokerAnswer());
    const close = (): void => end(this.closing.signal.reason);
    this.closing.signal.throwIfAborted();
    this.closing.signal.addEventListener('abort', close);
    this.lastAnswerAt = performance.now();
    try {
      const { consumer, reportsHeartbeats } = session.consumer(groupId, sessionMs, { alive, crashed: end });
      const join = async (): Promise<void> => {
        await ensureTopic(session.admin(), this.subscription, partitions);
        onTopic();
        ended.signal.throwIfAborted();
        await consumer.connect();
        await consumer.subscribe({ topics: [topic] });
        await consumer.run({
          eachBatchAutoResolve: false,
          partitionsConsumedConcurrently: PARTITIONS_AT_ONCE,
          eachBatch: async (payload) => {
            if (!ended.signal.aborted) return this.partitions.admit(payload);
          },
        });
        if (!reportsHeartbeats) await probe(session, alive, ended.signal);
      };
      // kafkajs ignores a disconnect that comes while it is joining, so the session is ended again after the join.
      void join()
        .catch(end)
        .then(() => (ended.signal.aborted ? session.end() : undefined));
      // Three session timeouts are longer than any rebalance may take, so such a silence means that the broker is lost.
      while (this.silentMs < 3 * sessionMs) await unlessAborted(ended.signal, () => pause(CHECK_MS, ended.signal));
      throw new Error('The broker does not answer.');
    } finally {
      ended.abort();
      this.closing.signal.removeEventListener('abort', close);
    }
  }

  private noteBrokerAnswer(): void {
    if (this.fault) this.dependencies.log.info({ topic: this.subscription.topic }, 'reading from Kafka');
    this.lastAnswerAt = performance.now();
    this.fault = undefined;
    this.failures = 0;
  }
}

/** Lists topics at intervals, as the sign of life for a client that reports no heartbeats. */
async function probe(session: KafkaSession, alive: () => void, ended: AbortSignal): Promise<void> {
  const admin = session.admin();
  await admin.connect();
  while (!ended.aborted) {
    await admin.listTopics();
    alive();
    await pause(3 * CHECK_MS, ended);
  }
}
