import { isProcessBusy } from './busy.js';

export interface BatcherOptions<Item> {
  /** The most weight in one batch. A heavier item goes alone. */
  limit: number;
  /**
   * How many batches may be in flight at once. The default is 1. Each beyond the first must be a quarter full, since
   * small batches cost the most for each item.
   */
  parallel?: number;
  /** The least time between two batches, for work that no caller waits for. After an idle time there is no gap. */
  gapMs?: number;
  /** The gap before a small batch while the process has no CPU to spare. */
  busyGapMs?: number;
  /** How much of `limit` an item takes. The default is 1. */
  weigh?(item: Item): number;
}

interface Pending<Item, Result> {
  item: Item;
  weight: number;
  resolve(result: Result | PromiseLike<Result>): void;
  reject(error: unknown): void;
}

/**
 * Groups what arrives while earlier batches are in flight. It never waits for more, so an idle system adds no delay.
 * `send` answers each item in order. An answer may be a promise, which then holds up only its own item.
 */
export class Batcher<Item, Result> {
  private readonly waiting: Pending<Item, Result>[] = [];
  private readonly inFlight = new Set<Promise<void>>();
  private weight = 0;
  private scheduled = false;
  private sentAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly options: BatcherOptions<Item>,
    private readonly send: (items: Item[]) => Promise<(Result | Promise<Result>)[]>,
  ) {}

  /** The weight of all that waits to be sent. */
  get backlog(): number {
    return this.weight;
  }

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      const weight = this.options.weigh?.(item) ?? 1;
      this.waiting.push({ item, weight, resolve, reject });
      this.weight += weight;
      this.schedule();
    });
  }

  /** Resolves once everything added so far has been sent. */
  async drained(): Promise<void> {
    for (this.flush(); this.inFlight.size > 0; this.flush()) await Promise.all(this.inFlight);
  }

  // Sends on a later turn of the event loop, so that callers who were just answered can join the next batch.
  private schedule(): void {
    if (this.scheduled || this.waiting.length === 0) return;
    this.scheduled = true;
    const flush = (): void => {
      this.scheduled = false;
      this.flush();
    };
    const { gapMs = 0, busyGapMs, limit } = this.options;
    const isBusy = busyGapMs !== undefined && this.weight < limit / 8 && isProcessBusy();
    const waitMs = this.sentAt + (isBusy ? busyGapMs : gapMs) - performance.now();
    if (waitMs > 0) setTimeout(flush, waitMs);
    else setImmediate(flush);
  }

  private flush(): void {
    const { limit, parallel = 1 } = this.options;
    while (this.waiting.length > 0 && this.inFlight.size < (this.weight < limit / 4 ? 1 : parallel)) {
      this.sentAt = performance.now();
      const sending = this.deliver(this.take()).then(() => {
        this.inFlight.delete(sending);
        this.schedule();
      });
      this.inFlight.add(sending);
    }
  }

  private take(): Pending<Item, Result>[] {
    let taken = 0;
    let count = 0;
    for (const { weight } of this.waiting) {
      if (count > 0 && taken + weight > this.options.limit) break;
      taken += weight;
      count++;
    }
    this.weight -= taken;
    return this.waiting.splice(0, count);
  }

  private async deliver(batch: Pending<Item, Result>[]): Promise<void> {
    try {
      const results = await this.send(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
}

/** Batches for callers that each bring a list. `send` gets the lists joined, and each caller gets its own answers. */
export function listBatcher<Item, Result>(
  options: Omit<BatcherOptions<Item[]>, 'weigh'>,
  send: (items: Item[]) => Promise<Result[]>,
): Batcher<Item[], Result[]> {
  return new Batcher({ ...options, weigh: ({ length }) => length }, async (lists) => {
    const answers = await send(lists.flat());
    return lists.map(({ length }) => answers.splice(0, length));
  });
}
