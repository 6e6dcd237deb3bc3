import { defineApp, defineCommand, defineThrottle, defineWorkflow, isRejection, notSent } from 'onceward';
import { type Kit, startKit } from 'onceward/testing';
import { afterAll, beforeAll } from 'vitest';
import { z } from 'zod';
import { expect, test } from '../support/index.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
let kit: Kit;
beforeAll(async () => {
  kit = await startKit();
});
afterAll(() => kit.close());

const workflow = (name, handle) => defineWorkflow({ name, input: z.null(), signals: { go: z.int() }, handle });
const open = (...commands) => kit.open(defineApp({ name: 'waits', commands }));
const hoursBetween = (from, to) => Math.round((new Date(to).getTime() - new Date(from).getTime()) / HOUR);
const job = defineCommand({ name: 'job', input: z.null(), handle: ({ now }) => now });
const childOf = (now) => ({ requestId: 'child', runAt: new Date(+now + 2 * HOUR) });
const approval = workflow('approval', ({ step }) => step.waitFor('answer', { on: 'go', timeoutMs: DAY }));

test("run skips a sleep, and a step's now moves with it while the body's stays", async () => {
  const trial = workflow('trial', async ({ step, now }) => {
    await step.sleep('trial', { ms: 30 * DAY });
    await step.sleep('grace', { until: new Date(now.getTime() + 31 * DAY) });
    return [now, await step.transaction('end', (context) => context.now)];
  });
  const app = await open(trial);
  const began = app.now();
  const { result } = await app.run(trial, null);
  expect([...result, app.now()].map((time) => hoursBetween(began, time))).toEqual([0, 31 * 24, 31 * 24]);
});

test('advance wakes a sleeper on each day and no sooner, whatever maxSkips is', async () => {
  const days = [];
  const daily = workflow('daily', async ({ step }) => {
    await step.sleep('night', { ms: DAY });
    await step.transaction('again', ({ now, submit }) => submit('next', daily, null).then(() => days.push(now)));
  });
  const { run, advance, now } = await open(daily);
  const began = now();
  const { suspended } = await run(daily, null, { horizonMs: 0 });
  expect(hoursBetween(began, suspended.until)).toBe(24);
  await advance(DAY - 10 * MINUTE);
  expect(days).toEqual([]);
  await advance(3 * DAY, { maxSkips: 0 });
  expect(days.map((day) => hoursBetween(began, day))).toEqual([24, 48, 72]);
});

test('run stops at a waitFor, and the test answers it or lets it time out', async () => {
  const { run, once, settle, advance } = await open(approval);
  const resultOf = async (requestId) => (await once.lookup(requestId)).result;
  const waiting = await run(approval, null, { requestId: 'answered' });
  expect(waiting).toMatchObject({ status: 'queued', suspended: { for: 'signal', step: 'answer' } });
  await run(approval, null, { requestId: 'ignored' });
  await advance(DAY - MINUTE);
  await once.sendSignal(approval, 'go', 7, { requestId: 'answered' });
  await settle();
  expect([await resultOf('answered'), await resultOf('ignored')]).toEqual([
    { kind: 'signal', name: 'go', value: 7 },
    null,
  ]);
  await advance(MINUTE);
  expect(await resultOf('ignored')).toEqual({ kind: 'timeout' });
  expect((await run(approval, null, { timeOutWaits: true })).result).toEqual({ kind: 'timeout' });
});

test("another request's sleep is skipped only if that times out no wait", async () => {
  const short = workflow('short', ({ step }) => step.sleep('nap', { ms: HOUR }));
  const long = workflow('long', ({ step }) => step.sleep('nap', { ms: 2 * DAY }));
  const { run, once } = await open(approval, short, long);
  await run(approval, null, { requestId: 'r' });
  expect((await run(short, null)).status).toBe('succeeded');
  expect((await run(long, null)).suspended).toMatchObject({ for: 'time' });
  expect((await once.lookup('r')).suspended).toMatchObject({ for: 'signal' });
});

test('an early signal is kept while time passes', async () => {
  const late = workflow('late', async ({ step }) => {
    await step.sleep('first', { ms: DAY });
    return step.waitFor('answer', { on: 'go', timeoutMs: 0 });
  });
  const { run, once } = await open(late);
  await once.sendSignal(late, 'go', 1, { requestId: 'r' });
  expect((await run(late, null, { requestId: 'r' })).result).toMatchObject({ kind: 'signal' });
});

test('a signal that only a notice tells of is work for settle', async () => {
  const { run, once, settle } = await open(approval);
  await run(approval, null, { requestId: 'r' });
  await once.db.transaction((tx) => once.sendSignal(approval, 'go', 1, { requestId: 'r', tx }));
  await settle();
  expect((await once.lookup('r')).status).toBe('succeeded');
});

test('a parent uses no skip, and is not replayed, while its child sleeps', async () => {
  let replays = 0;
  const child = workflow('child', ({ step }) => step.sleep('month', { ms: 30 * DAY }));
  const parent = workflow('parent', ({ step }) => ++replays && step.run('child', child, null));
  const { run } = await open(parent, child);
  expect((await run(parent, null, { maxSkips: 1 })).result).toMatchObject({ status: 'succeeded' });
  expect(replays).toBe(2);
});

test('whileWaiting hears of each wait once, before it is skipped, and its errors are thrown', async () => {
  const parent = workflow('parent', async ({ step }) => {
    const slept = await step.sleep('nap', { ms: DAY, cancellable: true }).catch((error) => isRejection(error));
    return [slept, (await step.run('child', approval, null, { requestId: 'c' })).result];
  });
  const { run } = await open(parent, approval);
  const seen = [];
  const { result } = await run(parent, null, {
    async whileWaiting({ command, step, requestId, once }) {
      seen.push(`${command} ${step}`);
      if (step === 'nap') await once.admin.cancel(requestId);
      if (step === 'answer') await once.sendSignal(approval, 'go', 2, { requestId });
    },
  });
  expect(seen).toEqual(['parent nap', 'parent child', 'approval answer']);
  expect(result).toMatchObject([true, { value: 2 }]);
  const whileWaiting = ({ once, requestId }) => once.admin.cancel(requestId);
  await expect(run(approval, null, { whileWaiting })).rejects.toMatchObject({ code: 'NOT_CANCELLABLE' });
});

test("a child's runAt from Date.now() is right in an app that does not read the kit's time", async () => {
  let runs = 0;
  const count = defineCommand({ name: 'count', input: z.null(), handle: () => ++runs });
  const inTwoHours = ({ submit }) => submit('count', count, null, { runAt: new Date(Date.now() + 2 * HOUR) });
  const handler = defineCommand({ name: 'handler', input: z.null(), handle: inTwoHours });
  const flow = workflow('flow', ({ step }) => step.transaction('later', inTwoHours));
  const { run, advance } = await open(count, handler, flow);
  await advance(1.5 * HOUR);
  for (const command of [handler, flow]) await run(command, null, { horizonMs: 0 });
  await advance(1.9 * HOUR);
  expect(runs).toBe(0);
  await advance(0.2 * HOUR);
  expect(runs).toBe(2);
});

test.for([
  ['a handler', defineCommand, ({ now, submit }) => submit('job', job, null, childOf(now))],
  ["a workflow's body", defineWorkflow, ({ now, step }) => step.run('job', job, null, childOf(now))],
])("a child's runAt is right if %s makes it from now", async ([, define, handle]) => {
  const parent = define({ name: 'parent', input: z.null(), handle });
  const { run, advance, once } = await open(parent, job);
  await advance(DAY);
  await run(parent, null);
  expect(hoursBetween(Date.now(), (await once.lookup('child')).result)).toBe(26);
});

test("after advance, a runAt is right whether it is made from Date.now(), the kit's time or a context's", async () => {
  const later = defineCommand({
    name: 'later',
    input: z.null(),
    handle: ({ now, submit }) => submit('job', job, null, { requestId: 'context', runAt: new Date(+now + 4 * HOUR) }),
  });
  const { once, advance, settle, now } = await open(job, later);
  const delay = (requestId, at) => once.submit(job, null, { requestId, runAt: new Date(at) });
  await advance(DAY);
  await delay('real, far', Date.now() + 2 * DAY);
  const began = now();
  await delay('kit', began.getTime() + 2 * HOUR);
  await delay('real, near', Date.now() + 3 * HOUR);
  await once.submit(later, null, { requestId: 'later' });
  await settle();
  const records = await Promise.all(['kit', 'real, near', 'context', 'real, far'].map((id) => once.lookup(id)));
  expect(records.map(({ result }) => hoursBetween(began, result))).toEqual([2, 3, 4, 48]);
});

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
  const { once, run, settle, now } = await kit.open(appOf(throttle, job));
  const began = now();
  await run(job, null, { scope: 'a' });
  await run(job, null, { scope: 'a', requestId: 'throttled', horizonMs: 0 });
  await once.admin.pause({ scope: 'a' });
  await once.submit(job, null, { scope: 'a', requestId: 'later', runAt: new Date(+began + 2 * HOUR) });
  expect((await run(job, null, { scope: 'a', requestId: 'new', timeoutMs: 2000 })).status).toBe('queued');
  expect(minutesFrom(began, [now()])).toEqual([0]);
  await once.admin.resume({ scope: 'a' });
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
