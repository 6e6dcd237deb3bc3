import type { Consumer } from '../adapters/messages.js';
import type { Source } from '../define/sources.js';
import type { Holder } from '../flow/holder.js';

/** The queues and topics that this process reads, for health checks, metrics and operators. */
export class Subscriptions {
  private readonly sources: Map<string, Source>;
  private readonly consumers = new Set<Consumer>();

  constructor(declared: readonly Source[]) {
    this.sources = new Map(declared.map((source) => [source.name, source]));
  }

  get active(): boolean {
    return this.consumers.size > 0;
  }

  /** A source is remembered after its consumer has closed, so that its quarantined messages can still be decoded. */
  add(consumer: Consumer, source?: Source): void {
    this.consumers.add(consumer);
    if (source) this.sources.set(source.name, source);
  }

  source(name: string): Source | undefined {
    return this.sources.get(name);
  }

  problems(): string[] {
    return [...this.consumers].flatMap((consumer) => consumer.problem() ?? []);
  }

  /** Starts to read the lag of each consumer that has one. */
  readLags(): ReturnType<NonNullable<Consumer['lag']>>[] {
    return [...this.consumers].flatMap((consumer) => consumer.lag?.() ?? []);
  }

  async redeliver(dead: Holder[]): Promise<void> {
    await Promise.all([...this.consumers].map((consumer) => consumer.redeliver?.(dead)));
  }

  async closeAll(): Promise<void> {
    const closing = [...this.consumers].map((consumer) => consumer.close());
    this.consumers.clear();
    await Promise.all(closing);
  }
}
