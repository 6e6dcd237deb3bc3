import { halves } from './lists.js';

/**
 * Sends a batch. After a failure that one item may have caused, each half goes its own way, until that item
 * fails alone. The answers are promises by then, so a Batcher moves on without waiting for them.
 */
export async function isolate<Item, Result>(
  items: Item[],
  mayBeOneItem: (error: unknown) => boolean,
  send: (items: Item[]) => Promise<Result[]>,
): Promise<(Result | Promise<Result>)[]> {
  try {
    return await send(items);
  } catch (error) {
    if (items.length === 1 || !mayBeOneItem(error)) throw error;
    return halves(items).flatMap((half) => {
      const answers = isolate(half, mayBeOneItem, send);
      return half.map(async (_, index) => (await answers)[index] as Result);
    });
  }
}
