import { describe, expect, test } from 'vitest';
import { ConnectionLimit } from '../../src/flow/connection-limit.js';
import { FairQueue } from '../../src/flow/fair-queue.js';

describe('FairQueue', () => {
  /** The key of an item is its first letter. */
  function queueOf(items: string) {
    const queue = new FairQueue<string>();
    for (const item of items.split(' ')) queue.push(item[0], item);
    return queue;
  }

  function drain(queue: FairQueue<string>) {
    const items = Array.from({ length: queue.length }, () => {
      const next = queue.peek();
      expect(queue.shift()).toBe(next);
      return next;
    });
    expect([queue.length, queue.peek(), queue.shift(), queue.toArray()]).toEqual([0, undefined, undefined, []]);
    return items.join(' ');
  }

  test('keys take turns, and each keeps its order', () => {
    expect(drain(queueOf('a1 a2 a3 a4 b1 b2 c1'))).toBe('a1 b1 c1 a2 b2 a3 a4');
  });

  test('a key that has emptied comes back at the end of the round', () => {
    const queue = queueOf('a1 b1 b2 c1');
    queue.shift();
    queue.push('a', 'a2');
    expect(drain(queue)).toBe('b1 c1 a2 b2');
  });

  test("an item that is put first passes its own key's items, and no other key's", () => {
    const queue = queueOf('a1 a2 b1');
    queue.unshift('b', 'b0');
    expect(drain(queue)).toBe('a1 b0 a2 b1');
  });

  test('an item can be removed out of turn, even the last of its key', () => {
    const queue = queueOf('a1 b1 b2 b3 c1');
    expect(['b2', 'a1', 'z1'].map((name) => queue.remove((item) => item === name))).toEqual(['b2', 'a1', undefined]);
    expect(queue.toArray()).toEqual(['b1', 'b3', 'c1']);
    expect(drain(queue)).toBe('b1 c1 b3');
  });
});

describe('ConnectionLimit', () => {
  /** The order in which work gets the only connection. Its scope is its first letter. `later` asks while its key runs. */
  async function orderOf(names: string, later: Record<string, string> = {}) {
    const limit = new ConnectionLimit(2, ['pay']);
    const order: string[] = [];
    const holds: Promise<void>[] = [];
    function ask(list: string | undefined) {
      for (const name of list?.split(' ') ?? []) {
        const work = async () => {
          order.push(name);
          ask(later[name]);
        };
        holds.push(limit.holdForOwnWork('pay', work, { scope: name[0] }));
      }
    }
    ask(names);
    for (const hold of holds) await hold;
    return order.join(' ');
  }

  test('scopes take turns for a connection, and each keeps its order', async () => {
    expect(await orderOf('x1 a1 a2 a3 a4 b1 b2')).toBe('x1 a1 a2 b1 a3 b2 a4');
  });

  test('a scope that comes late waits for one round, and has saved up no turns', async () => {
    expect(await orderOf('a1 a2 a3 a4 a5 a6 a7', { a3: 'b1 b2 b3' })).toBe('a1 a2 a3 a4 a5 b1 a6 b2 a7 b3');
  });

  test('a scope that asks again each time does not keep another waiting', async () => {
    expect(await orderOf('b1 a1 a2 a3', { b1: 'b2', b2: 'b3', b3: 'b4' })).toBe('b1 a1 a2 b2 a3 b3 b4');
  });
});
