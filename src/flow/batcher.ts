export interface BatcherOptions<Item> {
  /** The most weight in one batch. A heavier item goes alone. */
  limit: number;
  /** Batches in flight at once. Default 1. */
  parallel?: number;
  /** Default 1 for each item. */
  weigh?(item: Item): number;
}

interface Entry<Item, Result> {
  item: Item;
  resolve(result: Result | PromiseLike<Result>): void;
  reject(error: unknown): void;
}

/**
 * Groups what arrives while earlier batches are in flight. There is no timer, so an idle system adds no delay.
 * `send` answers each item in order. An answer may be a promise, which then holds up only its own item.
 */
export class Batcher<Item, Result> {
  private readonly waiting: Entry<Item, Result>[] = [];
  private readonly inFlight = new Set<Promise<void>>();
  private scheduled = false;

  constructor(
    private readonly options: BatcherOptions<Item>,
    private readonly send: (items: Item[]) => Promise<(Result | Promise<Result>)[]>,
  ) {}

  get backlog(): number {
    return this.waiting.length;
  }

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, resolve, reject });
      if (this.scheduled) return;
      this.scheduled = true;
      setImmediate(() => {
        this.scheduled = false;
        this.flush();
      });
    });
  }

  /** Resolves once everything added so far has been sent. */
  async drained(): Promise<void> {
    this.flush();
    while (this.inFlight.size > 0) await Promise.all(this.inFlight);
  }

  private flush(): void {
    while (this.waiting.length > 0 && this.inFlight.size < (this.options.parallel ?? 1)) {
      const flight = this.deliver(this.take()).then(() => {
        this.inFlight.delete(flight);
        this.flush();
      });
      this.inFlight.add(flight);
    }
  }

  private take(): Entry<Item, Result>[] {
    let weight = 0;
    let count = 0;
    for (const { item } of this.waiting) {
      weight += this.options.weigh?.(item) ?? 1;
      if (count > 0 && weight > this.options.limit) break;
      count++;
    }
    return this.waiting.splice(0, count);
  }

  private async deliver(batch: Entry<Item, Result>[]): Promise<void> {
    try {
      const results = await this.send(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
}

export function halves<Item>(items: Item[]): [Item[], Item[]] {
  const middle = Math.ceil(items.length / 2);
  return [items.slice(0, middle), items.slice(middle)];
}

/** Cuts items, in order, into runs of at most `limit` weight. A heavier item goes alone. */
export function chunks<Item>(items: Item[], limit: number, weigh: (item: Item) => number = () => 1): Item[][] {
  const runs: Item[][] = [];
  let weight = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const own = weigh(item);
    if (weight + own > limit) {
      runs.push([]);
      weight = 0;
    }
    weight += own;
    runs.at(-1)?.push(item);
  }
  return runs;
}

export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
