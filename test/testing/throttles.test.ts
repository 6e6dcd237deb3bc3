import { defineApp, defineCommand, defineThrottle, defineWorkflow, notSent } from 'onceward';
import { type Kit, startKit } from 'onceward/testing';
import { afterAll, beforeAll } from 'vitest';
import { z } from 'zod';
import { expect, test } from '../support/index.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
let kit: Kit;
beforeAll(async () => {
  kit = await startKit();
});
afterAll(() => kit.close());

const hourly = (count, more = {}) => defineThrottle({ name: 'provider', rate: { count, perMs: HOUR }, ...more });
const appOf = (throttle, ...commands) => defineApp({ name: 'throttled', commands, throttles: [throttle] });
const minutesFrom = (began, times) => times.map((time) => Math.round((time - began) / MINUTE));
const calling = (throttle, send) =>
  defineWorkflow({
    name: 'charge',
    input: z.null(),
    handle: ({ step }) => step.call('send', { request: null, throttle, send }),
  });

test('advance runs those whose turns come, and settle skips to all the others', async () => {
  const throttle = hourly(3, { concurrency: 2, perScope: true });
  const starts = { a: [], b: [] };
  const job = defineCommand({ name: 'job', input: z.null(), throttle, handle: (c) => starts[c.scope].push(c.now) });
  const { once, advance, settle, now } = await kit.open(appOf(throttle, job));
  const began = now();
  for (let n = 0; n < 10; n++) await once.submit(job, null, { requestId: `${n}`, scope: 'a' });
  await advance(90 * MINUTE);
  expect(minutesFrom(began, starts.a)).toEqual([0, 0, 0, 60, 60, 60]);
  for (let n = 0; n < 4; n++) await once.submit(job, null, { requestId: `${n}`, scope: 'b' });
  await settle({ maxSkips: 0 });
  expect(minutesFrom(began, starts.a).slice(6)).toEqual([120, 120, 120, 180]);
  expect(minutesFrom(began, starts.b)).toEqual([90, 90, 90, 150]);
});

test("run skips to a call's turn, and past the wait that a provider asks for", async () => {
  const throttle = hourly(1);
  const sends = [];
  const charge = calling(throttle, ({ now }) => {
    if (sends.push(now) === 2) throw notSent('Too many requests', { retryAfterMs: 3 * HOUR });
    return 'ok';
  });
  const { run, now } = await kit.open(appOf(throttle, charge));
  const began = now();
  await run(charge, null);
  await run(charge, null, { horizonMs: 90 * MINUTE });
  expect((await run(charge, null)).status).toBe('succeeded');
  expect(minutesFrom(began, sends)).toEqual([0, 60, 240, 300]);
});

test('paused requests are left waiting, and no time is skipped for them', async () => {
  const throttle = hourly(1);
  const job = defineCommand({ name: 'job', input: z.null(), throttle, handle: () => 'done' });
  const { once, run, settle, sql, now } = await kit.open(appOf(throttle, job));
  const began = now();
  await run(job, null, { scope: 'a' });
  await run(job, null, { scope: 'a', requestId: 'throttled', horizonMs: 0 });
  await sql(`insert into onceward.pauses (app, command, scope) values ('throttled', '', 'a')`);
  await once.submit(job, null, { scope: 'a', requestId: 'later', runAt: new Date(+began + 2 * HOUR) });
  expect((await run(job, null, { scope: 'a', requestId: 'new', timeoutMs: 2000 })).status).toBe('queued');
  expect(minutesFrom(began, [now()])).toEqual([0]);
  await sql('delete from onceward.pauses');
  await settle();
  for (const id of ['throttled', 'later', 'new']) expect((await once.lookup(id, { scope: 'a' })).result).toBe('done');
});

test("a crash test waits out a crashed process's turn, and keeps to the limit", async () => {
  const throttle = hourly(1, { concurrency: 1 });
  const { runs } = await kit.crashTest(
    async ({ open, send }) => {
      const sends = [];
      const charge = calling(throttle, ({ now }) => sends.push(now));
      await (await open(appOf(throttle, charge))).run(charge, null);
      const { status } = await send(charge, null);
      expect(status).toMatch(/succeeded|parked/);
      if (status === 'succeeded') expect(sends[1] - sends[0]).toBeGreaterThanOrEqual(HOUR);
    },
    { repeats: 1 },
  );
  expect(runs.map(({ boundary }) => boundary)).toContain('after the request began to wait for a turn');
});
