import { createHash } from 'node:crypto';

/** Seeded choices. Each name gives a stream of its own, so that timing cannot change who draws what. */
export class Dice {
  #block = Buffer.alloc(0);
  #offset = 0;

  constructor(private readonly name: string) {}

  /** A whole number from `least` to `most`, both included. */
  between(least: number, most: number): number {
    if (this.#offset === this.#block.length) {
      this.#block = createHash('shake256', { outputLength: 4096 }).update(this.name).update(this.#block).digest();
      this.#offset = 0;
    }
    this.#offset += 4;
    return least + (this.#block.readUInt32LE(this.#offset - 4) % (most - least + 1));
  }

  percent(share: number): boolean {
    return this.between(0, 9999) < share * 100;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)] as Item;
  }

  /** A key, by whole weights. */
  weighted<Key extends string>(weights: Record<Key, number>): Key {
    const entries = Object.entries(weights) as [Key, number][];
    let left = this.between(
      1,
      entries.reduce((sum, [, weight]) => sum + weight, 0),
    );
    for (const [key, weight] of entries) {
      left -= weight;
      if (left <= 0) return key;
    }
    throw new Error('Weights must be whole numbers.');
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length - 1), 1));
  }
}
