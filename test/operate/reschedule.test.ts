import { defineCommand, defineThrottle, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { ledger, openBank } from '../support/bank.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const waitMs = 20_000;
const later = new Date(4e12);
const past = new Date(0);

test('a request moves either way, past its old message, its followers, a throttle and its own start', async ({
  world,
}) => {
  let release = () => {};
  let isRunning = false;
  const common = {
    input: z.string(),
    entity: (entity) => entity,
    async handle({ tx, requestId }) {
      isRunning = requestId === 'running';
      if (isRunning)
        await new Promise((resolve) => {
          release = resolve;
        });
      await tx.insert(ledger).values({ requestId, amount: 0 });
    },
  };
  const throttle = defineThrottle({ name: 'rare', rate: { count: 1, perMs: 60_000 } });
  const plain = defineCommand({ ...common, name: 'plain' });
  const limited = defineCommand({ ...common, name: 'limited', throttle });
  const flow = defineWorkflow({
    name: 'flow',
    input: z.null(),
    handle: ({ step }) => step.sleep('s', { until: later }),
  });
  const { once, effects } = await openBank(
    world,
    [plain, limited, flow],
    { leaseMs: 60_000 },
    { throttles: [throttle] },
  );
  const succeeds = async (id) => expect(await once.lookup(id, { waitMs })).toMatchObject({ status: 'succeeded' });

  for (const requestId of ['head', 'follower']) await once.submit(plain, 'a', { requestId });
  await once.reschedule('head', { runAt: later, actor: 'ana', note: 'not yet' });
  await once.work();
  await succeeds('follower');
  const queue = world.producer('bank');
  await untilEqual(() => queue.unfinished(), 0);
  expect(await once.admin.history('head')).toMatchObject({
    request: { status: 'queued' },
    timeline: [{}, { event: 'rescheduled', detail: `to ${later.toISOString()}`, actor: 'ana', note: 'not yet' }],
  });
  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
  const cli = world.cli(['reschedule', 'head', '--run-at', '2020-01-05T10:00:00Z', '-m', 'now', '--url', url]);
  expect(await cli.exited(), cli.output).toBe(0);
  await succeeds('head');

  await once.submit(limited, 'b', { requestId: 'turn', waitMs });
  await once.submit(limited, 'b', { requestId: 'throttled' });
  const isThrottled = () => world.count('onceward.pending where throttled_by is not null');
  await until(isThrottled);
  await once.submit(plain, 'b', { requestId: 'behind' });
  await world.sql(`update onceward.pending set due_at = now() where request_id = 'behind'`);
  await until(() => world.count(`onceward.pending where due_at > now() + interval '50 min'`));
  await once.reschedule('throttled', { runAt: later });
  await succeeds('behind');
  expect(await isThrottled()).toBe(0);
  await once.reschedule('throttled', { runAt: past });
  await until(isThrottled);

  await once.submit(plain, 'c', { requestId: 'running' });
  await until(() => isRunning);
  const moving = once.reschedule('running', { runAt: later }).catch((error) => error);
  await until(() => world.count(`pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`));
  release();
  expect(await moving).toMatchObject({ code: 'NOT_APPLICABLE', message: expect.stringContaining('is final') });
  expect(await effects()).toEqual(['follower', 'head', 'turn', 'behind', 'running']);

  // Each either moves and does not run, or runs and is refused.
  const ids = Array.from({ length: 20 }, (_, index) => `race-${index}`);
  const moved = [];
  for (const requestId of ids) {
    await once.submit(plain, requestId, { requestId });
    await new Promise((resolve) => setTimeout(resolve, ids.indexOf(requestId) / 2));
    await once.reschedule(requestId, { runAt: later }).then(
      () => moved.push(requestId),
      (error) => expect(error.code).toBe('NOT_APPLICABLE'),
    );
  }
  await once.submit(plain, 'last', { requestId: 'last', waitMs });
  const ran = async () => (await effects()).filter((id) => id.startsWith('race'));
  await untilEqual(async () => [...(await ran()), ...moved].sort(), ids.sort());

  await once.submit(flow, null, { requestId: 'begun' });
  await until(async () => (await once.lookup('begun')).suspended);
  await expect(once.reschedule('begun', { runAt: past })).rejects.toThrow('has begun its steps');
  await expect(once.reschedule('begun', { scope: 'x', runAt: past })).rejects.toMatchObject({
    code: 'REQUEST_NOT_FOUND',
  });
  for (const options of [undefined, { runAt: 'soon' }, { runAt: new Date(Number.NaN) }])
    await expect(once.reschedule('throttled', options)).rejects.toMatchObject({ fields: [{ field: 'runAt' }] });
});
