import { randomUUID } from 'node:crypto';
import kafkajs, { type Admin, type Message, type Producer } from 'kafkajs';
import { chunks } from '../../../src/flow/lists.js';
import { until } from '../until.js';
import type { BrokerAddresses } from './broker.js';

/** A value that is not text, bytes or `null` is sent as JSON. */
export type RawRecord = Omit<Message, 'value'> & { value: unknown };

export interface ReadRecord {
  key: string | null;
  value: string | null;
  headers: Record<string, string>;
  partition: number;
}

const patiently = { timeoutMs: 60_000 };

/** One test's topic, and a client that knows nothing of this library. Each method takes another topic, too. */
export class Kafka {
  /** Unique to the test, and the name of the workers' group. Other topics and groups should begin with it. */
  readonly topic = `test-${randomUUID().slice(0, 13)}`;
  readonly brokers: string[];
  readonly client: kafkajs.Kafka;
  #admin: Admin | undefined;
  #producer: Producer | undefined;

  constructor(readonly addresses: BrokerAddresses) {
    this.brokers = [addresses.plain];
    const retry = { retries: 3, initialRetryTime: 100 };
    const { NOTHING } = kafkajs.logLevel;
    this.client = new kafkajs.Kafka({ brokers: this.brokers, logLevel: NOTHING, connectionTimeout: 10_000, retry });
  }

  /** Makes the topic a process's transport. For sources and sinks alone, pass `KAFKA_BROKERS` only. */
  get env(): { KAFKA_BROKERS: string; ONCEWARD_TRANSPORT: string; ONCEWARD_QUEUE: string } {
    return { KAFKA_BROKERS: this.addresses.plain, ONCEWARD_TRANSPORT: 'kafka', ONCEWARD_QUEUE: this.topic };
  }

  /** The same for `connect`. */
  get options(): { kafka: { brokers: string[] }; transport: 'kafka'; queue: string } {
    return { kafka: { brokers: this.brokers }, transport: 'kafka', queue: this.topic };
  }

  async admin(): Promise<Admin> {
    this.#admin ??= this.client.admin();
    await this.#admin.connect();
    return this.#admin;
  }

  /** The broker creates no topic by itself. */
  async createTopic(topic = this.topic, numPartitions = 1, config: Record<string, string> = {}): Promise<string> {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
    const admin = await this.admin();
    await admin.createTopics({ topics: [{ topic, numPartitions, configEntries }], waitForLeaders: false });
    await until(() => admin.fetchTopicOffsets(topic), patiently);
    return topic;
  }

  /** In order. It tries again while the broker is away, which may repeat records. */
  async send(records: RawRecord[], topic = this.topic): Promise<void> {
    const raw = (value: unknown): value is Message['value'] =>
      value === null || typeof value === 'string' || Buffer.isBuffer(value);
    const all = records.map(({ value, ...rest }) => ({ ...rest, value: raw(value) ? value : JSON.stringify(value) }));
    for (const messages of chunks(all, 500_000, ({ value }) => 100 + (value?.length ?? 0))) {
      await this.#afresh(`a send to ${topic}`, async () => {
        this.#producer ??= this.client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
        await this.#producer.connect();
        return this.#producer.send({ topic, messages });
      });
    }
  }

  /** The group's next offset in each partition; 0 where it has committed none. */
  committed(groupId = this.topic, topic = this.topic): Promise<number[]> {
    return this.#afresh(`the offsets of ${groupId}`, async () => {
      const [found] = await (await this.admin()).fetchOffsets({ groupId, topics: [topic] });
      const partitions = found?.partitions.sort((a, b) => a.partition - b.partition);
      return partitions?.map(({ offset }) => Math.max(0, Number(offset)));
    });
  }

  async lag(groupId = this.topic, topic = this.topic): Promise<number> {
    const committed = await this.committed(groupId, topic);
    const ends = await (await this.admin()).fetchTopicOffsets(topic);
    return ends.reduce((sum, { partition, high }) => sum + Number(high) - (committed[partition] ?? 0), 0);
  }

  /** The ids of the group's members, once it has settled. */
  async members(groupId = this.topic): Promise<string[] | undefined> {
    const [group] = (await (await this.admin()).describeGroups([groupId])).groups;
    return /Stable|Empty/.test(group?.state ?? '') ? group?.members.map(({ memberId }) => memberId).sort() : undefined;
  }

  /** Moves the group to the beginning, once it has no members. */
  async rewind(groupId = this.topic, topic = this.topic): Promise<void> {
    const admin = await this.admin();
    await until(async () => (await this.members(groupId))?.length === 0, patiently);
    const partitions = (await admin.fetchTopicOffsets(topic)).map(({ partition, low }) => ({ partition, offset: low }));
    await admin.setOffsets({ groupId, topic, partitions });
  }

  /** All that is in a topic without transactions now, in order within each partition. */
  async read(topic = this.topic): Promise<ReadRecord[]> {
    const ends = await (await this.admin()).fetchTopicOffsets(topic);
    const total = ends.reduce((sum, { high, low }) => sum + Number(high) - Number(low), 0);
    const records: ReadRecord[] = [];
    if (total === 0) return records;
    const consumer = this.client.consumer({ groupId: randomUUID(), maxWaitTimeInMs: 100, retry: { retries: 10 } });
    try {
      await consumer.subscribe({ topics: [topic], fromBeginning: true });
      await consumer.run({
        autoCommit: false,
        async eachMessage({ partition, message: { key, value, headers = {} } }) {
          const text = Object.fromEntries(Object.entries(headers).map(([name, bytes]) => [name, String(bytes)]));
          records.push({ key: key && String(key), value: value && String(value), headers: text, partition });
        },
      });
      await until(() => records.length >= total, patiently);
    } finally {
      await consumer.disconnect();
    }
    return records;
  }

  async close(): Promise<void> {
    const parts = [this.#admin, this.#producer];
    this.#admin = this.#producer = undefined;
    await Promise.allSettled(parts.map((part) => part?.disconnect()));
  }

  /** A kafkajs client may stay broken after its broker restarts, so each further try has a new one. */
  #afresh<Value>(what: string, work: () => Promise<Value | undefined>): Promise<Value> {
    const once = (): Promise<Value | undefined> =>
      work().catch(async (error) => {
        await this.close();
        throw error;
      });
    return until(once, { what, ...patiently }) as Promise<Value>;
  }
}
