import { isDeepStrictEqual } from 'node:util';
import { unlessAborted, within } from '../../flow/deadline.js';
import type { Delivery, Receive } from '../messages.js';
import type { BatchPayload, FetchedRecord } from './client.js';

const HEARTBEAT_MS = 500;
// A batch that takes longer than this pauses its partition, because kafkajs fetches nothing more from a broker until
// every batch of the last fetch has been handled.
const PAUSE_AFTER_MS = 500;

interface Admission {
  /** The records whose offsets are still to be resolved. */
  records: FetchedRecord[];
  /** Resolves when the batch is durable or has failed. It never rejects. */
  ended: Promise<{ kind: 'durable' } | { kind: 'failed'; error: unknown }>;
}

/**
 * Admits each partition one batch at a time, and resolves an offset only once all before it is durable.
 * A slow batch pauses its partition and is left unresolved. When it is fetched again, it is only resolved.
 */
export class Partitions {
  /**
   * The latest batch of each partition. It is kept across a rebalance, which may give back a partition whose last batch
   * is still being admitted.
   */
  private readonly admitting = new Map<number, Admission>();

  constructor(private readonly receive: Receive) {}

  readonly admit = async (payload: BatchPayload): Promise<void> => {
    const { topic, partition, messages } = payload.batch;
    if (messages.length === 0) return;
    let admission = this.admitting.get(partition);
    if (admission && (await waitOrPause(admission, payload)) === 'paused') return;
    if (
      !admission ||
      (await admission.ended).kind === 'failed' ||
      commonPrefixLength(admission.records, messages) === 0
    ) {
      // Kafka does not mark a redelivery. Offsets are committed after each batch, so a dead worker's last comes first.
      const isFirstDelivery = admission !== undefined && (await admission.ended).kind === 'durable';
      const durable = this.receive(messages.map((record) => toDelivery(topic, partition, record, isFirstDelivery)));
      admission = {
        records: messages,
        ended: durable.then(
          () => ({ kind: 'durable' }),
          (error: unknown) => ({ kind: 'failed', error }),
        ),
      };
      this.admitting.set(partition, admission);
      if ((await waitOrPause(admission, payload)) === 'paused') return;
      const outcome = await admission.ended;
      if (outcome.kind === 'failed') throw outcome.error;
    }
    const count = commonPrefixLength(admission.records, messages);
    admission.records = admission.records.slice(count);
    const last = messages[count - 1];
    if (last) payload.resolveOffset(last.offset);
  };
}

/** Waits briefly for an admission to end. If it takes longer, the partition is paused until it has ended. */
async function waitOrPause({ ended }: Admission, payload: BatchPayload): Promise<'ended' | 'paused'> {
  // A heartbeat throws to announce a rebalance. The wait ends then, since going on would hold up the whole group.
  const rebalance = new AbortController();
  const timer = setInterval(() => payload.heartbeat().catch((error) => rebalance.abort(error)), HEARTBEAT_MS);
  try {
    await unlessAborted(rebalance.signal, () => (payload.pause ? within(PAUSE_AFTER_MS, 'Admitting', ended) : ended));
    return 'ended';
  } catch (error) {
    if (rebalance.signal.aborted) throw error;
    // Resuming throws in a consumer that has closed meanwhile.
    ended.then(payload.pause?.()).catch(() => undefined);
    return 'paused';
  } finally {
    clearInterval(timer);
  }
}

/**
 * Counts the records that both lists begin with. Whole records are compared, since a topic that was recreated has other
 * records at the same offsets.
 */
function commonPrefixLength(admitted: FetchedRecord[], fetched: FetchedRecord[]): number {
  if (admitted === fetched) return fetched.length;
  const differing = fetched.findIndex((record, index) => !isDeepStrictEqual(record, admitted[index]));
  return differing < 0 ? fetched.length : differing;
}

function toDelivery(topic: string, partition: number, record: FetchedRecord, firstDelivery: boolean): Delivery {
  const id = `${topic}:${partition}:${record.offset}`;
  // If a header is repeated, its last value counts, as in Kafka's own client.
  const headers = Object.entries(record.headers ?? {}).flatMap(([name, given]) => {
    const value = Array.isArray(given) ? given.at(-1) : given;
    return value === null || value === undefined ? [] : [[name, value.toString()]];
  });
  return {
    origin: `kafka:${id}`,
    body: record.value ?? new Uint8Array(),
    labels: { id, name: topic, key: record.key?.toString() ?? null, headers: Object.fromEntries(headers) },
    unreadable: record.unreadable,
    firstDelivery,
  };
}
