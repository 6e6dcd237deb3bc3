import { unlessAborted } from '../../flow/deadline.js';
import type { Delivery, Receive } from '../transport.js';
import type { BatchPayload, FetchedRecord } from './client.js';

const BEAT_MS = 500;

/** Admits each partition one batch at a time, and resolves an offset only once all before it is durable. */
export class Partitions {
  /** Outlives a rebalance, which may give back a partition whose last batch is still on its way in. */
  private readonly admitting = new Map<number, Promise<unknown>>();

  constructor(private readonly receive: Receive) {}

  readonly admit = async ({ batch, resolveOffset, heartbeat }: BatchPayload): Promise<void> => {
    const { topic, partition, messages } = batch;
    const last = messages.at(-1);
    if (!last) return;
    // A heartbeat throws to announce a rebalance. Waiting on for room would hold up the whole group.
    const lost = new AbortController();
    const timer = setInterval(() => heartbeat().catch((error) => lost.abort(error)), BEAT_MS);
    try {
      await unlessAborted(lost.signal, () => this.admitting.get(partition));
      const durable = this.receive(messages.map((record) => toDelivery(topic, partition, record)));
      this.admitting.set(
        partition,
        durable.catch(() => undefined),
      );
      await unlessAborted(lost.signal, () => durable);
      resolveOffset(last.offset);
    } finally {
      clearInterval(timer);
    }
  };
}

function toDelivery(topic: string, partition: number, record: FetchedRecord): Delivery {
  const id = `${topic}:${partition}:${record.offset}`;
  // Of a repeated header the last counts, as in Kafka's own client.
  const headers = Object.entries(record.headers ?? {}).flatMap(([name, given]) => {
    const value = Array.isArray(given) ? given.at(-1) : given;
    return value === null || value === undefined ? [] : [[name, value.toString()]];
  });
  return {
    origin: `kafka:${id}`,
    body: record.value ?? new Uint8Array(),
    labels: { id, name: topic, key: record.key?.toString() ?? null, headers: Object.fromEntries(headers) },
    unreadable: record.unreadable,
  };
}
