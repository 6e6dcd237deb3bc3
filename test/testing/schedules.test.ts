import { defineApp, defineCommand, defineSchedule, defineWorkflow, tickId } from 'onceward';
import { type Kit, startKit } from 'onceward/testing';
import { afterAll, beforeAll } from 'vitest';
import { z } from 'zod';
import { expect, test } from '../support/index.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
let kit: Kit;
beforeAll(async () => {
  kit = await startKit();
});
afterAll(() => kit.close());

let seen = [];
const note = defineCommand({
  name: 'note',
  input: z.string(),
  handle: ({ input, scheduledFor, now, requestId, scope }) =>
    void seen.push({ input, scheduledFor, now, requestId, scope }),
});
const nap = defineWorkflow({
  name: 'nap',
  input: z.number(),
  async handle({ input, step, scheduledFor }) {
    await step.sleep('nap', { ms: input });
    await step.transaction('wake', () => void seen.push({ input: 'woke', scheduledFor }));
  },
});
const open = (...schedules) => {
  seen = [];
  return kit.open(defineApp({ name: 'ticks', commands: [note, nap], schedules }));
};
const gapsOf = (ticks) => ticks.slice(1).map(({ scheduledFor }, index) => scheduledFor - ticks[index].scheduledFor);

test('advance fires two months of nightly ticks in order, each at its own time', async () => {
  const app = await open(defineSchedule({ name: 'nightly', cron: '0 2 * * *', command: note, input: 'night' }));
  await app.once.schedules.put({ name: 'weekly', scope: 'acme', cron: '0 9 * * MON', command: note, input: 'week' });
  const began = app.now();
  await app.advance(63 * DAY);
  expect(Math.round((+app.now() - +began) / HOUR)).toBe(63 * 24);
  expect(gapsOf(seen.filter(({ input }) => input === 'night'))).toEqual(Array(62).fill(DAY));
  expect(gapsOf(seen.filter(({ scope }) => scope === 'acme'))).toEqual(Array(8).fill(7 * DAY));
  expect(Math.min(...gapsOf(seen))).toBeGreaterThan(0);
  for (const { input, scheduledFor, now, requestId } of seen) {
    expect(requestId).toBe(tickId(input === 'night' ? 'nightly' : 'weekly', scheduledFor));
    expect(now - scheduledFor).toSatisfy((lateMs) => lateMs >= 0 && lateMs < 10_000);
  }
});

test('run and settle fire no tick, and advance loses none of a fast schedule', async () => {
  const app = await open(defineSchedule({ name: 'fast', cron: '* * * * * *', command: note, input: 'tick' }));
  await app.run(nap, DAY);
  await app.settle();
  expect(seen).toEqual([{ input: 'woke', scheduledFor: undefined }]);
  seen = [];
  await app.advance(5000);
  // The first is the latest of those that the sleep passed over.
  expect(gapsOf(seen)).toEqual(Array(5).fill(1000));
});

test('with overlap skip, ticks are left out while a workflow sleeps, and it keeps its scheduledFor', async () => {
  const input = 2.5 * DAY;
  const app = await open(defineSchedule({ name: 'slow', cron: '0 2 * * *', overlap: 'skip', command: nap, input }));
  await app.advance(10 * DAY);
  expect(gapsOf(seen)).toEqual([3 * DAY, 3 * DAY]);
});

test('behind a pause, a command with supersedes keeps only its newest tick', async () => {
  const command = defineCommand({
    name: 'sync',
    input: z.null(),
    entity: () => 'all',
    supersedes: true,
    handle: () => null,
  });
  const schedules = [defineSchedule({ name: 'sync', cron: '0 * * * *', command, input: null })];
  const app = await kit.open(defineApp({ name: 'ticks', commands: [command], schedules }));
  await app.once.admin.pause({ command: 'sync' });
  await app.advance(3 * HOUR);
  await app.once.admin.resume({ command: 'sync' });
  await app.settle();
  const { items } = await app.once.admin.list();
  expect(items.map(({ status }) => status)).toEqual(['succeeded', 'cancelled', 'cancelled']);
});
