/** A queue in which keys take turns. The items of one key keep their order. */
export class FairQueue<Item> {
  /** In the order of their next turns. No list is empty. */
  private readonly byKey = new Map<string, Item[]>();
  private size = 0;

  get length(): number {
    return this.size;
  }

  push(key: string, item: Item): void {
    this.listOf(key).push(item);
    this.size++;
  }

  /** Puts the item ahead of the others of its key, but behind the last one that `staysAhead`. */
  unshift(key: string, item: Item, staysAhead?: (other: Item) => boolean): void {
    const items = this.listOf(key);
    items.splice(staysAhead ? items.findLastIndex(staysAhead) + 1 : 0, 0, item);
    this.size++;
  }

  peek(): Item | undefined {
    return this.byKey.values().next().value?.[0];
  }

  /** The next `count` items, if nothing is added meanwhile. */
  peekSome(count: number): Item[] {
    const items: Item[] = [];
    const wanted = Math.min(count, this.size);
    for (let round = 0; items.length < wanted; round++) {
      for (const own of this.byKey.values()) {
        if (round < own.length && items.push(own[round] as Item) === wanted) break;
      }
    }
    return items;
  }

  shift(): Item | undefined {
    for (const [key, items] of this.byKey) {
      const item = items.shift();
      this.size--;
      if (items.length === 0 || this.byKey.size > 1) this.byKey.delete(key);
      if (items.length > 0) this.byKey.set(key, items);
      return item;
    }
    return undefined;
  }

  /** Takes out the first item that matches, whatever its turn. */
  remove(matches: (item: Item) => boolean): Item | undefined {
    for (const [key, items] of this.byKey) {
      const index = items.findIndex(matches);
      if (index === -1) continue;
      this.size--;
      if (items.length === 1) this.byKey.delete(key);
      return items.splice(index, 1)[0];
    }
    return undefined;
  }

  /** Takes out the key's items that come after the last one that `stays`. */
  removeTail(key: string, stays: (item: Item) => boolean): Item[] {
    const items = this.byKey.get(key) ?? [];
    const removed = items.splice(items.findLastIndex(stays) + 1);
    this.size -= removed.length;
    if (items.length === 0) this.byKey.delete(key);
    return removed;
  }

  toArray(): Item[] {
    return [...this.byKey.values()].flat();
  }

  private listOf(key: string): Item[] {
    let items = this.byKey.get(key);
    if (!items) {
      items = [];
      this.byKey.set(key, items);
    }
    return items;
  }
}
