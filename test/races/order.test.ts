import { expect, test, until, untilEqual } from '../support/index.js';
import { fragile, handler, release, transition } from './app.js';
import { LONG_LEASE_MS, MODES, openStage, PASS_GATE, range, waitMs } from './stage.js';

const w0 = { wallet: 'w0' };
const ASLEEP = `onceward.pending where due_at > now() + interval '30 minutes'`;

test.for(MODES)(
  'each entity keeps its order across senders, kinds, retries and workers, %s',
  async (mode, { world }) => {
    const { once, connect, spawn, drained } = await openStage(world, { mode });
    const [other] = await Promise.all([connect(), spawn(), spawn()]);
    const turns = range(60);
    await Promise.all(
      range(8).map(async (w) => {
        for (const n of turns) {
          const sender = n % 2 ? once : other;
          const input = { wallet: `w${w}`, failures: n % 9 === 0 ? 1 : 0 };
          const send = n % 20 === 19 ? sender.execute : sender.submit;
          await send(n % 3 ? 'transition' : 'handler', input, { requestId: `${w}:${n}` });
        }
      }),
    );
    await drained();
    expect(await world.sql('select request_id, balance from effects order by wallet, id')).toEqual(
      range(8).flatMap((w) => turns.map((n) => ({ request_id: `${w}:${n}`, balance: n + 1 }))),
    );
  },
);

test('execute waits its turn behind a request that another process is running', async ({ world }) => {
  const { once, spawn, atGate, openGate, effects } = await openStage(world, { mode: 'without Redis' });
  await spawn();
  await once.submit(handler, { ...w0, sql: PASS_GATE }, { requestId: 'running' });
  await atGate(1);
  await once.submit(handler, w0, { requestId: 'waiting' });
  expect(await once.execute(transition, w0, { requestId: 'last', waitMs: 500 })).toMatchObject({ status: 'queued' });
  await openGate();
  expect(await once.execute(transition, w0, { requestId: 'last' })).toMatchObject({ result: { balance: 3 } });
  expect(await effects()).toEqual(['running', 'waiting', 'last']);
});

test('a request whose row is locked is waited for, not passed', async ({ world }) => {
  const { once, backends, drained, effects } = await openStage(world);
  for (const requestId of ['a', 'b', 'c']) await once.submit(transition, w0, { requestId });
  const session = await world.session();
  await session.query(`begin; select from onceward.pending where request_id = 'b' for update`);
  await once.work();
  await until(() => backends(`wait_event_type = 'Lock'`));
  await session.query('rollback');
  await drained();
  expect(await effects()).toEqual(['a', 'b', 'c']);
});

test.for(MODES)('a submit that commits late does not run beside its entity, %s', async (mode, { world }) => {
  const stage = await openStage(world, { mode });
  const { once } = stage;
  await Promise.all([stage.spawn(), stage.spawn()]);
  const tx = await world.session();
  await tx.query('begin');
  // Two, because a runner also locks the row after its own, and would meet the running one there.
  for (const requestId of ['late', 'later']) await once.submit(handler, w0, { requestId, tx });
  await once.submit(handler, { ...w0, sql: PASS_GATE }, { requestId: 'running' });
  await stage.atGate(1);
  await tx.query('commit');

  // It is first in line now, and nobody has its row. This process has no Redis lock to keep it away.
  const rival = await stage.connect(undefined, { redis: null });
  expect(await rival.execute(handler, w0, { requestId: 'late', waitMs: 1500 })).toMatchObject({ status: 'queued' });
  expect(await stage.starts()).toBe(1);
  await stage.openGate();
  expect(await stage.outcome('later')).toMatchObject({ result: { balance: 3 } });
  expect(await stage.effects()).toEqual(['running', 'late', 'later']);
});

test('every kind of exit wakes the next in line, even if its worker dies at the commit', async ({ world }) => {
  const stage = await openStage(world, { mode: 'without Redis' });
  const endings = [undefined, 'reject', 'throw', 'defer'] as const;
  for (const [n, ending] of endings.entries()) {
    await stage.once.submit(fragile, { wallet: `w${n}`, ending }, { requestId: `head${n}` });
    await stage.once.submit(handler, { wallet: `w${n}` }, { requestId: `next${n}` });
  }
  // It cannot run the heads, so it can only put the others to sleep.
  await (await stage.connect(release(handler))).work();
  await untilEqual(() => world.count(ASLEEP), 4);

  await stage.gateCommits('update or delete on onceward.pending', `old.command = 'fragile' and old.status = 'running'`);
  const worker = await stage.spawn();
  await stage.atGate(4);
  await worker.kill();
  await stage.openGate();
  await untilEqual(async () => (await stage.effects()).sort(), ['head0', 'next0', 'next1', 'next2', 'next3']);
});

test('thousands of blocked followers do not crowd out other heads, and nothing is published again', async ({
  world,
}) => {
  const { once, connect, drained } = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const sender = await connect(undefined, { redis: null });
  await sender.submit(fragile, w0, { requestId: 'head' });
  await Promise.all(range(3000).map((n) => sender.submit(transition, w0, { requestId: `follower${n}` })));
  await sender.submit(transition, { wallet: 'w1' }, { requestId: 'free' });

  await (await connect(release(transition))).work();
  expect(await once.lookup('free', { waitMs })).toMatchObject({ status: 'succeeded' });
  expect(await world.count('effects')).toBe(1);
  await untilEqual(() => world.count(ASLEEP), 3000);
  await once.work();
  await drained();
  expect(await world.count('effects')).toBe(3002);
  expect(await world.sql(`select balance from wallets where id = 'w0'`)).toEqual([{ balance: 3001 }]);
  expect(await world.redis.call('GET', 'bull:onceward-races:id')).toBeNull();
});

test('a busy worker leaves the backlog to others', async ({ world }) => {
  const stage = await openStage(world, { mode: 'without Redis', leaseMs: LONG_LEASE_MS });
  // Only the first worker's six runs stop at the gate.
  const sql = `${PASS_GATE} where currval('starts') <= 6`;
  await Promise.all(
    range(200).map((n) => stage.once.submit(handler, { wallet: `w${n}`, sql }, { requestId: `r${n}` })),
  );
  await stage.spawn();
  await stage.atGate(6);
  await stage.spawn();
  await until(async () => (await world.count('effects')) >= 180);
  await stage.openGate();
  await stage.drained();
  expect(await world.count('effects')).toBe(200);
});
