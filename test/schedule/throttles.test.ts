import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, defineCommand, defineThrottle, defineTransition, defineWorkflow, notSent } from 'onceward';
import { z } from 'zod';
import { SETUPS, wallet } from '../support/bank.js';
import { expect, test, until, untilEqual } from '../support/index.js';
import throttledApp, { RATE } from './throttled-app.js';

const APP = new URL('throttled-app.ts', import.meta.url);
const numbers = (length: number) => Array.from({ length }, (_, index) => index);
const handler = (name: string, options) => defineCommand({ name, input: z.any(), handle: () => null, ...options });
const calling = (name: string, call, options = {}) =>
  defineWorkflow({
    name,
    input: z.any(),
    handle: ({ step, scope, requestId }) => step.call('pay', { request: { scope, requestId }, ...call }),
    ...options,
  });
const finished = (world, count: number) =>
  untilEqual(() => world.count(`onceward.finished where status = 'succeeded'`), count, { timeoutMs: 60_000 });
const waiting = (world) => world.count('onceward.pending where throttled_by is not null');

/** The most of these moments that any span of this length holds, wherever it begins. */
const mostWithin = (moments: number[], ms: number) =>
  Math.max(...moments.map((first) => moments.filter((at) => at >= first && at < first + ms).length));

async function open(world, throttles, commands, options = {}) {
  const once = await world.connect(defineApp({ name: 'shop', throttles, commands }), { redis: null, ...options });
  await once.work();
  const send = (command, count: number, scope = '') =>
    Promise.all(
      numbers(count).map((index) => once.submit(command, null, { requestId: `${command.name}-${index}`, scope })),
    );
  return { once, send };
}

test("limits hold across processes and with Redis flushed, and a dead worker's turns come back", async ({ world }) => {
  const env = { ONCEWARD_LEASE_MS: '2000' };
  const once = await world.connect(throttledApp);
  const hanging = await world.spawn('work', APP, { ...env, HANG: '1' });
  const workers = [hanging];
  const starts = (what: string) =>
    workers.flatMap(({ lines }) =>
      lines.filter((line) => line.includes(`"msg":"${what}"`)).map((line) => JSON.parse(line)),
    );
  for (const index of numbers(5)) await once.submit('hang', null, { requestId: `hang-${index}` });
  await untilEqual(() => waiting(world), 3);

  workers.push(await world.spawn('work', APP, env));
  await Promise.all(
    numbers(80).map((index) => once.submit(index % 2 ? 'call' : 'handler', null, { requestId: `r${index}` })),
  );
  await until(() => starts('fast').length > 25);
  await world.redis.flush();
  await finished(world, 80);
  const moments = starts('fast').map(({ at }) => at);
  expect([moments.length, mostWithin(moments, RATE.perMs) <= RATE.count]).toEqual([80, true]);
  expect(await world.sql('select distinct attempts from onceward.finished')).toEqual([{ attempts: 1 }]);
  expect(await world.count('onceward.history')).toBe(0);

  // The two calls that hang have outlasted a lease by now, and have kept their turns.
  expect(starts('narrow')).toHaveLength(2);
  await hanging.kill();
  await finished(world, 85);
});

test.for(['Postgres alone', 'PGlite'])(
  'on %s, tenants share a throttle in turns, or each has its own',
  async (setup, { world }) => {
    const starts: { throttle: string; scope: string; at: number }[] = [];
    const shared = defineThrottle({ name: 'shared', rate: { count: 4, perMs: 100 } });
    const own = defineThrottle({ name: 'own', rate: { count: 2, perMs: 3_600_000 }, perScope: true });
    const note = (throttle: string, scope: string) => void starts.push({ throttle, scope, at: Date.now() });
    const pay = calling('pay', { throttle: shared, send: ({ request }) => note('shared', request.scope) });
    const mail = handler('mail', { throttle: own, handle: ({ scope }) => note('own', scope) });
    const { send } = await open(world, [shared, own], [pay, mail], SETUPS[setup]);
    const of = (throttle: string) => starts.filter((start) => start.throttle === throttle);

    await send(mail, 30, 'large');
    await send(pay, 60, 'large');
    await until(() => of('shared').length > 8);
    await Promise.all([send(pay, 2, 'small'), send(mail, 3, 'small')]);
    await until(() => of('shared').length === 62, { timeoutMs: 60_000 });

    expect(of('shared').findLastIndex(({ scope }) => scope === 'small')).toBeLessThan(55);
    expect(
      mostWithin(
        of('shared').map(({ at }) => at),
        100,
      ),
    ).toBeLessThanOrEqual(4);
    expect(of('own').map(({ scope }) => scope)).toEqual(['large', 'large', 'small', 'small']);
  },
);

test('a call that waits for its turn is a row that is not in doubt, and can be cancelled', async ({ world }) => {
  const hourly = defineThrottle({ name: 'hourly', rate: { count: 1, perMs: 3_600_000 } });
  const pay = calling('pay', { throttle: hourly, send: () => 'paid' }, { entity: () => 'account' });
  const quick = handler('quick', { entity: () => 'account' });
  const { once } = await open(world, [hourly], [pay, quick]);
  for (const requestId of ['first', 'second']) await once.submit(pay, null, { requestId });
  await once.submit(quick, null, { requestId: 'behind' });
  await untilEqual(() => waiting(world), 1);

  expect(await once.lookup('second')).toMatchObject({ status: 'queued', attempts: 0 });
  expect(await once.lookup('behind')).toMatchObject({ status: 'queued' });
  expect(await world.count(`onceward.steps where state <> 'done'`)).toBe(0);
  expect(await once.admin.cancel('second')).toMatchObject({ status: 'cancelled' });
  await finished(world, 2);
});

test('race 22: a turn that goes stale during the write of its intent is taken again', async ({ world }) => {
  const moments: number[] = [];
  const slow = defineThrottle({ name: 'slow', rate: { count: 2, perMs: 300 } });
  const pay = calling('pay', { throttle: slow, send: () => void moments.push(Date.now()) });
  const mail = handler('mail', { throttle: slow, handle: () => void moments.push(Date.now()) });
  const { send } = await open(world, [slow], [pay, mail], { leaseMs: 3000 });
  const blocker = await world.session();
  await blocker.query('begin; lock table onceward.steps in share mode');
  await send(pay, 2);
  await until(() =>
    world.count(
      `pg_locks where not granted and database = (select oid from pg_database where datname = current_database())`,
    ),
  );

  // These get their turns only once the stalled ones have stopped counting, and the stall ends just then.
  await send(mail, 2);
  await until(() => moments.length === 2);
  await blocker.query('rollback');
  await finished(world, 4);
  expect([moments.length, mostWithin(moments, 300)]).toEqual([4, 2]);
  expect(await world.sql('select distinct sends from onceward.steps')).toEqual([{ sends: 1 }]);
  expect(await world.count('onceward.history')).toBe(0);
});

test("resends and reconcile take turns, and a provider's wait pauses the throttle", async ({ world }) => {
  const events: [string, number][] = [];
  const note = (what: string) => void events.push([what, Date.now()]);
  const single = defineThrottle({ name: 'single', rate: { count: 1, perMs: 150 } });
  const doubtful = calling(
    'doubtful',
    {
      throttle: single,
      absentAfterMs: 0,
      reconcile: () => note('reconcile') ?? { kind: 'absent' },
      send: ({ resend }) => note(resend ? 'resend' : 'send') ?? (resend || Promise.reject(new Error('Timed out'))),
    },
    { retry: { baseMs: 1 } },
  );
  const limited = calling('limited', {
    throttle: single,
    send: () => {
      const isFirst = !events.some(([what]) => what === 'limited');
      note('limited');
      if (isFirst) throw notSent('429', { retryAfterMs: 900 });
    },
  });
  const { send } = await open(world, [single], [doubtful, limited]);
  await send(doubtful, 1);
  await finished(world, 1);
  expect(events.map(([what]) => what)).toEqual(['send', 'reconcile', 'resend']);

  await send(limited, 3);
  await finished(world, 4);
  const moments = events.map(([, at]) => at);
  expect([moments.length, mostWithin(moments, 150)]).toEqual([7, 1]);
  expect(moments[4] - moments[3]).toBeGreaterThanOrEqual(900);
});

test("a workflow's rate counts its starts and its concurrency its runs, beside a call's own throttle", async ({
  world,
}) => {
  let [running, most] = [0, 0];
  const moments: number[] = [];
  const starts = defineThrottle({ name: 'starts', rate: { count: 2, perMs: 3_600_000 } });
  const runs = defineThrottle({ name: 'runs', concurrency: 2 });
  const calls = defineThrottle({ name: 'calls', rate: { count: 3, perMs: 200 } });
  const sleeper = defineWorkflow({
    name: 'sleeper',
    input: z.any(),
    throttle: starts,
    handle: ({ step }) => step.sleep('a', { ms: 20 }),
  });
  const narrow = calling(
    'narrow',
    {
      throttle: calls,
      async send() {
        moments.push(Date.now());
        most = Math.max(most, ++running);
        await sleep(30);
        running--;
      },
    },
    { throttle: runs },
  );
  const { send } = await open(world, [starts, runs, calls], [sleeper, narrow]);
  await Promise.all([send(sleeper, 3), send(narrow, 10)]);
  await finished(world, 12);
  expect([most <= 2, mostWithin(moments, 200) <= 3, moments.length]).toEqual([true, true, 10]);
  expect(await world.sql('select command, throttled_by, workflow_state from onceward.pending')).toEqual([
    { command: 'sleeper', throttled_by: 'starts', workflow_state: null },
  ]);
});

test('`execute` keeps to a throttle with no worker, and what waits for a removed one is freed', async ({ world }) => {
  const moments: number[] = [];
  const slow = defineThrottle({ name: 'slow', rate: { count: 2, perMs: 400 } });
  const never = defineThrottle({ name: 'never', rate: { count: 1, perMs: 3_600_000 } });
  const mail = handler('mail', { throttle: slow, handle: () => void moments.push(Date.now()) });
  const stuck = handler('stuck', { throttle: never });
  const app = defineApp({ name: 'shop', throttles: [slow, never], commands: [mail, stuck] });
  const once = await world.connect(app, { redis: null });
  const records = await Promise.all(numbers(5).map((index) => once.execute(mail, null, { requestId: `r${index}` })));
  expect([records.map(({ status }) => status), mostWithin(moments, 400)]).toEqual([Array(5).fill('succeeded'), 2]);

  const worker = await once.work();
  for (const requestId of ['a', 'b']) await once.submit(stuck, null, { requestId });
  await untilEqual(() => waiting(world), 1);
  await worker.stop();
  await open(world, [], [handler('stuck', {})]);
  await finished(world, 7);
});

test('paused scopes and a slow command keep no turns from others', async ({ world }) => {
  const wide = defineThrottle({ name: 'wide', rate: { count: 40, perMs: 3_600_000 } });
  const slow = handler('slow', {
    throttle: wide,
    concurrency: 1,
    handle: ({ signal }) => sleep(60_000, null, { signal }),
  });
  const quick = handler('quick', { throttle: wide });
  const app = defineApp({ name: 'shop', throttles: [wide], commands: [slow, quick] });
  const once = await world.connect(app, { redis: null });
  const send = (command, count: number, scopeOf) =>
    Promise.all(
      numbers(count).map((index) =>
        once.submit(command, null, { requestId: `${command.name}${index}`, scope: scopeOf(index) }),
      ),
    );
  await Promise.all([
    send(slow, 60, () => 'a'),
    send(quick, 300, (index) => `paused ${index}`),
    send(quick, 30, () => 'z'),
  ]);
  await world.sql(`update onceward.pending set throttled_by = 'wide', due_at = null;
    insert into onceward.pauses (app, command, scope) select app, '', scope from onceward.pending where scope like 'paused%'`);
  await once.work({ drainMs: 0 });
  await finished(world, 30);
  expect(await world.count(`onceward.pending where throttled_by is null`)).toBeLessThan(5);
});

test('a throttle that cannot work is refused by name', async ({ world }) => {
  const psp = defineThrottle({ name: 'psp', concurrency: 1 });
  const app =
    (commands, throttles = []) =>
    () =>
      defineApp({ name: 'shop', commands, throttles });
  expect(() => defineThrottle({ name: 'psp' })).toThrow(/psp limits nothing/);
  expect(() => defineThrottle({ name: 'psp', rate: { count: 0.5, perMs: 1 } })).toThrow(
    /rate.count of the throttle psp/,
  );
  expect(app([handler('pay', { throttle: psp })])).toThrow(/pay has the throttle psp, which the app does not list/);
  expect(app([handler('pay', { throttle: psp })], [defineThrottle({ name: 'psp', concurrency: 2 })])).toThrow(
    /another of that name/,
  );
  expect(app([handler('pay', { throttle: 'psp' })], [psp])).toThrow(/must come from defineThrottle/);
  expect(app([], [psp, psp])).toThrow(/two throttles named psp/);
  const move = {
    name: 'move',
    input: z.any(),
    machine: wallet,
    event: 'debit',
    id: String,
    decide() {},
    throttle: psp,
  };
  expect(app([defineTransition(move)], [psp])).toThrow(/move is a transition/);

  const retry = { attempts: 1 };
  const unlisted = calling(
    'unlisted',
    { throttle: defineThrottle({ name: 'other', concurrency: 1 }), send() {} },
    { retry },
  );
  const twice = calling('twice', { throttle: psp, send() {} }, { retry, throttle: psp });
  const { once } = await open(world, [psp], [unlisted, twice]);
  for (const command of [unlisted, twice]) await once.execute(command, null, { requestId: command.name });
  expect(await world.sql('select last_error from onceward.pending order by seq')).toEqual([
    { last_error: expect.stringMatching(/"pay" has the throttle other, which the app does not list/) },
    { last_error: expect.stringMatching(/its workflow's own throttle, psp/) },
  ]);
});
