import { within } from '../../flow/deadline.js';
import { chunks, halves } from '../../flow/lists.js';
import type { Logger } from '../../request/log.js';
import type { Consumer, Receive } from '../messages.js';
import type { KafkaOptions, KafkaProducer, KafkaRecord } from './client.js';
import { GroupMember, type Subscription } from './consumer.js';
import type { KafkaSession } from './kafkajs.js';
import { checkTopicName, ensureTopic, type WantedTopic } from './topics.js';

const SEND_MS = 10_000;
// A request stays under the 1 MB that a broker takes in one batch by default.
const REQUEST_BYTES = 900_000;
const RECORD_OVERHEAD = 32;
// The session timeout lies between the least that a broker allows by default and the default of Kafka's own client.
const MIN_SESSION_MS = 6000;
const MAX_SESSION_MS = 45_000;

interface Sender {
  session: Promise<KafkaSession>;
  producer: Promise<KafkaProducer>;
}

/** All use of Kafka: the transport, sources and sinks. It loads and connects nothing until it is used. */
export class KafkaConnection {
  /** Each topic has its own sender, so that a topic that fails holds up no other. */
  private readonly senders = new Map<string, Sender>();
  private readonly members = new Set<Consumer>();
  private closed = false;

  constructor(
    private readonly options: KafkaOptions,
    private readonly leaseMs: number,
    private readonly log: Logger,
  ) {}

  /**
   * Throws a `SetupError` for a missing topic or a refused login. An unreachable broker is reported by the consumer's
   * `problem` instead.
   */
  async consume(subscription: Subscription, receive: Receive): Promise<Consumer> {
    checkTopicName(subscription.topic);
    const member = new GroupMember(subscription, receive, {
      openSession: this.openSession,
      sessionMs: Math.min(MAX_SESSION_MS, Math.max(MIN_SESSION_MS, this.leaseMs)),
      partitions: this.options.partitions,
      log: this.log,
    });
    this.members.add(member);
    await member.start();
    return member;
  }

  /** Resolves once all replicas have the records, in order for each key. After a throw, any of them may be there. */
  async send(topic: string, records: KafkaRecord[], { createTopic = false } = {}): Promise<void> {
    checkTopicName(topic);
    const sender = this.senders.get(topic) ?? this.openSender({ topic, createTopic });
    try {
      for (const messages of chunks(records, REQUEST_BYTES, sizeInBytes)) await sendOrSplit(sender, topic, messages);
    } catch (error) {
      // The broker's refusal of one record says nothing against the connection, which others may be using.
      if (!isTooLarge(error)) void this.drop(topic, sender);
      throw error;
    }
  }

  /** Throws unless a broker answers and takes the login. */
  async probe(): Promise<void> {
    const session = await this.openSession();
    const admin = session.admin();
    const answer = admin.connect().then(() => admin.listTopics());
    await within(SEND_MS, 'Reaching Kafka', answer).finally(() => session.end());
  }

  async close(): Promise<void> {
    this.closed = true;
    const senders = [...this.senders].map(([topic, sender]) => this.drop(topic, sender));
    await Promise.all([...senders, ...[...this.members].map((member) => member.close())]);
  }

  private readonly openSession = async (): Promise<KafkaSession> => {
    const { KafkaSession } = await import('./kafkajs.js');
    if (this.closed) throw new Error('The connection to Kafka is closed.');
    return new KafkaSession(this.options);
  };

  private openSender(wanted: WantedTopic): Sender {
    const session = this.openSession();
    const producer = session.then(async (opened) => {
      await ensureTopic(opened.admin(), wanted, this.options.partitions);
      const made = opened.producer(this.log);
      await made.connect();
      return made;
    });
    // A failure to connect is not lost here: the next send awaits the producer, and throws it.
    producer.catch(() => undefined);
    const sender = { session, producer };
    this.senders.set(wanted.topic, sender);
    return sender;
  }

  private async drop(topic: string, sender: Sender): Promise<void> {
    if (this.senders.get(topic) !== sender) return;
    this.senders.delete(topic);
    const session = await sender.session.catch(() => undefined);
    session?.destroySockets();
    await session?.end();
    // The user's own client may still have been connecting, so the session is ended again afterwards.
    void sender.producer.catch(() => undefined).then(() => session?.end());
  }
}

/**
 * Sends a batch, and halves it if it is too large. A topic's size limit applies to a whole batch, and may be below the
 * default.
 */
async function sendOrSplit(sender: Sender, topic: string, messages: KafkaRecord[]): Promise<void> {
  try {
    const sent = sender.producer.then((producer) => producer.send({ topic, messages }));
    await within(SEND_MS, `Sending to the Kafka topic ${topic}`, sent);
  } catch (error) {
    if (!isTooLarge(error) || messages.length === 1) throw error;
    for (const half of halves(messages)) await sendOrSplit(sender, topic, half);
  }
}

function isTooLarge(error: unknown): boolean {
  return (error as { type?: string }).type === 'MESSAGE_TOO_LARGE';
}

function sizeInBytes({ key, value, headers }: KafkaRecord): number {
  const parts = [key ?? '', value, ...Object.entries(headers ?? {}).flat()];
  return parts.reduce((sum, part) => sum + Buffer.byteLength(part) + 4, RECORD_OVERHEAD);
}
