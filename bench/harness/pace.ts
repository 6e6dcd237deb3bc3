import { setTimeout as sleep } from 'node:timers/promises';

export const SUBMITTERS = 256;

/** Each submitter awaits one answer at a time. */
export async function sendAll<Item>(items: Iterable<Item>, send: (item: Item) => Promise<unknown>): Promise<void> {
  const unsent = [...items].values();
  await Promise.all(
    Array.from({ length: SUBMITTERS }, async () => {
      for (const item of unsent) await send(item);
    }),
  );
}

/** Items a second, for `sendAll`. */
export async function rateOf<Item>(items: Item[], send: (item: Item) => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await sendAll(items, send);
  return items.length / secondsSince(startedAt);
}

/** Sends on a schedule, whatever comes back. Time an answer from `dueAt`, so that a stalled sender hides nothing. */
export async function sendAtRate<Item>(
  items: Item[],
  perSecond: number,
  send: (item: Item, dueAt: number) => Promise<unknown>,
): Promise<void> {
  const startedAt = performance.now();
  const answers: Promise<unknown>[] = [];
  for (const [index, item] of items.entries()) {
    const dueAt = startedAt + (index * 1000) / perSecond;
    while (performance.now() < dueAt) await sleep(1);
    answers.push(send(item, dueAt));
  }
  await Promise.all(answers);
}

export function secondsSince(startedAt: number): number {
  return (performance.now() - startedAt) / 1000;
}

export function percentile(values: number[], share: number): number {
  const value = values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
  if (value === undefined) throw new Error('Nothing was timed. Use a larger --scale.');
  return value;
}
