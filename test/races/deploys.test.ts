import { expect, test, until, untilEqual } from '../support/index.js';
import { fragile, handler, release, transition } from './app.js';
import { envelope, LONG_LEASE_MS, MODES, openStage, PASS_GATE, waitMs } from './stage.js';

const w0 = { wallet: 'w0' };

test('an old worker records a new command and leaves it for a worker that has it', async ({ world }) => {
  const { once, connect, spawn, drained, outcome, effects } = await openStage(world, { leaseMs: LONG_LEASE_MS });
  await (await connect(release(transition))).work();
  const producer = world.producer('races');
  await producer.send(envelope('raw', 'fragile', { wallet: 'w1' }));
  await once.submit(fragile, w0, { requestId: 'new' });
  await once.submit(transition, w0, { requestId: 'behind' });
  await once.submit(transition, { wallet: 'w2' }, { requestId: 'old', waitMs });
  await untilEqual(() => producer.unfinished(), 0);
  expect(await effects()).toEqual(['old']);
  expect(await once.lookup('raw')).toMatchObject({ status: 'queued', attempts: 0 });

  await spawn();
  await drained();
  for (const id of ['raw', 'new']) expect(await outcome(id)).toMatchObject({ result: { balance: 1 }, attempts: 1 });
  expect(await outcome('behind')).toMatchObject({ result: { balance: 2 } });
});

test('a command recorded by a worker that lacked it still waits for its entity', async ({ world }) => {
  const stage = await openStage(world);
  await (await stage.connect(release(handler))).work();
  await stage.once.submit(handler, { ...w0, sql: PASS_GATE }, { requestId: 'running' });
  await stage.atGate(1);
  await world.producer('races').send(envelope('raw', 'fragile', w0));
  await untilEqual(() => world.count('onceward.pending where not entity_known'), 1);
  await stage.once.work();
  await untilEqual(() => world.count('onceward.pending where not entity_known'), 0);
  expect(await stage.starts()).toBe(1);
  await stage.openGate();
  expect(await stage.outcome('raw')).toMatchObject({ result: { balance: 2 }, attempts: 1 });
});

test('a command with no worker for an hour parks as unhandled, and its line goes on', async ({ world }) => {
  const { once, connect, outcome, effects } = await openStage(world, { mode: 'without Redis' });
  for (const requestId of ['orphan1', 'orphan2', 'orphan3']) await once.submit(fragile, w0, { requestId });
  await once.submit(transition, w0, { requestId: 'behind' });
  await once.submit(fragile, { wallet: 'w1' }, { requestId: 'recent' });
  await once.submit(handler, { wallet: 'w2' }, { requestId: 'backlog' });
  const old = await connect(release(transition));
  const first = await old.work();
  await until(() => world.count(`onceward.pending where due_at > now() + interval '30 minutes'`));
  await first.stop();

  await world.sql(`
    update onceward.pending set due_at = now() - interval '61 minutes' where request_id ~ 'orphan|backlog';
    update onceward.pending set due_at = now() - interval '50 minutes' where request_id = 'recent';
    insert into onceward.workers (id, app, name, commands, seen_at) values
      (gen_random_uuid(), 'races', 'gone', '{fragile}', now() - interval '61 minutes'),
      (gen_random_uuid(), 'races', 'lately', '{handler}', now() - interval '50 minutes')`);
  await old.work();
  expect(await outcome('orphan3')).toMatchObject({ status: 'parked', reason: 'unhandled', attempts: 0 });
  await untilEqual(effects, ['behind']);
  for (const id of ['recent', 'backlog']) expect(await once.lookup(id)).toMatchObject({ status: 'queued' });
});

test.for(MODES)('SIGTERM finishes what is running, takes nothing new and exits 0, %s', async (mode, { world }) => {
  const stage = await openStage(world, { mode, leaseMs: LONG_LEASE_MS });
  const { once } = stage;
  const worker = await stage.spawn({ ONCEWARD_DRAIN_MS: '60000' });
  await once.submit(fragile, { ...w0, sql: PASS_GATE }, { requestId: 'running' });
  await stage.atGate(1);
  await once.submit(fragile, w0, { requestId: 'behind' });
  worker.signal('SIGTERM');
  await worker.waitForLog('stopping');
  await once.submit(fragile, { wallet: 'w1' }, { requestId: 'new' });
  await stage.openGate();
  expect(await worker.exited()).toBe(0);
  expect(await stage.effects()).toEqual(['running']);

  await once.work();
  await stage.drained();
  expect(await world.count(`onceward.finished where status = 'succeeded' and attempts = 1`)).toBe(3);
});

test.for(MODES)('past the drain deadline it hands its work back, using no attempt, %s', async (mode, { world }) => {
  const stage = await openStage(world, { mode, leaseMs: LONG_LEASE_MS });
  const { once } = stage;
  const worker = await stage.spawn({ ONCEWARD_DRAIN_MS: '200', ENDING: 'hang' });
  await once.submit(fragile, { ...w0, sql: PASS_GATE }, { requestId: 'in SQL' });
  await once.submit(fragile, { wallet: 'w1' }, { requestId: 'in code' });
  await stage.atGate(1);
  await untilEqual(stage.starts, 2);
  expect(await worker.terminate()).toBe(0);
  await stage.atGate(0);
  expect(await stage.effects()).toEqual([]);

  await stage.openGate();
  await once.work();
  await stage.drained();
  expect(await world.count(`onceward.finished where status = 'succeeded' and attempts = 1`)).toBe(2);
  expect((await stage.effects()).sort()).toEqual(['in SQL', 'in code']);
});
