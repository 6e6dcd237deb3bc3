import type { MessageLabels } from '../define/sources.js';
import type { Holder } from '../flow/holder.js';
import type { OncewardError } from '../request/errors.js';

// What the adapters of all brokers have in common.

export interface Delivery {
  /** Where it came from, for quarantine. The same on a redelivery. */
  origin: string;
  body: Uint8Array;
  /** What the broker says about it, for a source's `decode`. */
  labels?: MessageLabels;
  /** Set if no worker can have been given it before. Any other may have killed one, and is recorded before it runs. */
  firstDelivery?: boolean;
  /** Set if the transport could not open it. It then goes straight to quarantine. */
  unreadable?: OncewardError | undefined;
}

/** Resolves once every delivery is durable, and only then may they be acknowledged. If it throws, hand them back. */
export type Receive = (deliveries: Delivery[]) => Promise<void>;

export interface Consumer {
  /** Why deliveries cannot be taken right now, if so. */
  problem(): string | undefined;
  /** How many records the group has not committed. Only Kafka can tell. */
  lag?(): Promise<{ topic: string; group: string; records: number }>;
  /** Has the messages that these holders took, and did not acknowledge, delivered again. Kafka moves them by itself. */
  redeliver?(dead: Holder[]): Promise<void>;
  close(): Promise<void>;
}
