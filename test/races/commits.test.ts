import { expect, test, until, untilEqual } from '../support/index.js';
import { fragile, handler, transition } from './app.js';
import { envelope, MODES, openStage, range, waitMs } from './stage.js';

const KINDS = ['handler', 'transition'];
const w0 = { wallet: 'w0' };

test.for(KINDS)('a settle that matches no row takes the writes of its %s with it', async (kind, { world }) => {
  const { once, effects } = await openStage(world);
  // The row is locked, so only the request's own transaction can move the fence from under it.
  await world.sql(`
    create function move_fence() returns trigger language plpgsql as $$
      begin update onceward.pending set fence = gen_random_uuid(); return null; end $$;
    create trigger move_fence after insert on effects for each row when (new.id = 1) execute function move_fence()`);
  await once.submit(kind, w0, { requestId: 'r' });
  const done = await once.execute(kind, w0, { requestId: 'r' });
  expect(done).toMatchObject({ status: 'succeeded', result: { balance: 1 }, attempts: 2 });
  expect(await effects()).toEqual(['r']);
});

test('a transition whose row was not written does not succeed', async ({ world }) => {
  const { once, effects } = await openStage(world);
  await world.sql(`
    create function swallow() returns trigger language plpgsql as $$ begin return null; end $$;
    create trigger swallow before update on wallets for each row execute function swallow()`);
  expect(await once.execute(transition, w0, { requestId: 'r' })).toMatchObject({ status: 'parked' });
  expect(await effects()).toEqual([]);
});

test.for(MODES)('duplicates that race the settle are duplicates, %s', async (mode, { world }) => {
  const stage = await openStage(world, { mode, leaseMs: 15_000 });
  const { once } = stage;
  await stage.gateCommits('insert on onceward.finished');
  await Promise.all([stage.spawn(), stage.spawn()]);
  await once.submit(handler, w0, { requestId: 'r' });
  await stage.atGate(1);
  expect(await once.submit(handler, w0, { requestId: 'r' })).toMatchObject({ replayed: true, final: false });

  const producer = world.producer('races');
  const repeat = async () => {
    for (const _ of range(2000)) {
      if (mode === 'with Redis') await producer.send(envelope('r', 'handler', w0));
      const receipt = await once.submit(handler, w0, { requestId: 'r' });
      if (receipt.final || !receipt.replayed) return receipt;
    }
  };
  const [receipts] = await Promise.all([Promise.all(range(8).map(repeat)), stage.openGate()]);
  for (const receipt of receipts) expect(receipt).toMatchObject({ replayed: true, result: { balance: 1 } });
  await untilEqual(() => producer.unfinished(), 0);
  await stage.drained();
  expect([await stage.effects(), await stage.starts()]).toEqual([['r'], 1]);
});

test.for(KINDS)('a %s whose commit lands with its reply lost does not run again', async (kind, { world }) => {
  const { once, spawn, effects, outcome } = await openStage(world);
  const proxy = await world.proxy(world.databaseUrl);
  await spawn({ DATABASE_URL: proxy.url });
  proxy.dropReplyTo('commit\0', { after: 'effects' });
  await once.submit(kind, w0, { requestId: 'r' });
  await untilEqual(() => proxy.droppedReplies, 1);
  await once.submit(kind, w0, { requestId: 'next', waitMs });
  expect(await outcome('r')).toMatchObject({ result: { balance: 1 }, attempts: 1 });
  expect(await effects()).toEqual(['r', 'next']);
});

test.for(KINDS)(
  'a %s whose commit lands after its worker has tried again does not run again',
  async (kind, { world }) => {
    const stage = await openStage(world, { mode: 'without Redis' });
    const proxy = await world.proxy(world.databaseUrl);
    await stage.gateCommits('insert on effects', `new.request_id = 'r'`);
    await stage.spawn({ DATABASE_URL: proxy.url });
    await stage.once.submit(kind, w0, { requestId: 'r' });
    await stage.atGate(1);
    proxy.cut();
    // Any read now says that it is still pending. By the time these are done, the worker has had several looks.
    for (const n of range(4)) await stage.once.submit(kind, { wallet: 'w1' }, { requestId: `other${n}`, waitMs });
    await stage.atGate(1);
    await stage.openGate();
    expect(await stage.outcome('r')).toMatchObject({ result: { balance: 1 }, attempts: 1 });
    expect(await stage.effects()).toEqual(['r', 'other0', 'other1', 'other2', 'other3']);
    expect(await world.sql('select max(id) from effects')).toEqual([{ max: 5 }]);
  },
);

test('a failure whose commit lands with its reply lost is counted once', async ({ world }) => {
  const { once, spawn, effects, starts } = await openStage(world);
  const proxy = await world.proxy(world.databaseUrl);
  await spawn({ DATABASE_URL: proxy.url });
  proxy.dropReplyTo('commit\0', { after: 'broken' });
  const done = await once.submit(handler, { ...w0, failures: 1 }, { requestId: 'r', waitMs });
  expect(done).toMatchObject({ status: 'succeeded', attempts: 2 });
  expect([proxy.droppedReplies, await starts(), await effects()]).toEqual([1, 2, ['r']]);
});

test('a claim whose commit lands with its reply lost uses no attempt, whoever runs the request', async ({ world }) => {
  const stage = await openStage(world, { mode: 'without Redis', leaseMs: 3000 });
  const proxy = await world.proxy(world.databaseUrl);
  const worker = await stage.spawn({ DATABASE_URL: proxy.url });
  proxy.dropReplyTo('commit\0', { after: '"status":"running"' });
  await stage.once.submit(fragile, w0, { requestId: 'r' });
  await until(() => proxy.droppedReplies);
  expect(await worker.terminate()).toBe(0);
  await stage.once.work();
  expect(await stage.outcome('r')).toMatchObject({ status: 'succeeded', attempts: 1 });
  expect(await stage.effects()).toEqual(['r']);
});

test('a submit whose reply is lost is kept, and sending it again replays it', async ({ world }) => {
  const { connect, once, effects } = await openStage(world);
  const proxy = await world.proxy(world.databaseUrl);
  const sender = await connect(undefined, { database: proxy.url });
  proxy.dropReplyTo('onceward.record_requests');
  await expect(sender.submit(handler, w0, { requestId: 'r' })).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  await once.work();
  expect(await sender.submit(handler, w0, { requestId: 'r', waitMs })).toMatchObject({ replayed: true, final: true });
  expect(await effects()).toEqual(['r']);
});
