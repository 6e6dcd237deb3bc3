import { defineTransition } from 'onceward';
import { expect, test, until } from '../support/index.js';
import { transfer, transition } from './app.js';
import { LONG_LEASE_MS, openStage, range } from './stage.js';
import app from './transfers-app.js';

const balances = async (world) =>
  (await world.sql('select balance, version from wallets where version > 0 order by id')).map(Object.values);

test('a transfer moves both rows or neither, and a later one of its batch sees both', async ({ world }) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const once = await stage.connect(app);
  const sent = {
    first: { to: 'w1' },
    same: { to: 'w0' },
    missing: { to: 'nobody' },
    stale: { to: 'w1', toVersion: 0 },
    refused: { to: 'w2', ending: 'reject' },
    broken: { to: 'w2', ending: 'throw' },
    last: { to: 'w1', toVersion: 1 },
  };
  for (const [requestId, input] of Object.entries(sent))
    await once.submit(transfer, { wallet: 'w0', ...input }, { requestId });
  await once.work();
  expect(await stage.outcome('last')).toMatchObject({ result: [-2, 2] });
  expect(await Promise.all(Object.keys(sent).map((id) => once.lookup(id)))).toMatchObject([
    { result: [-1, 1] },
    { error: { code: 'SAME_ENTITY', details: { rows: ['from', 'to'] } } },
    { error: { code: 'ENTITY_NOT_FOUND', details: { row: 'to' } } },
    { error: { code: 'STALE_VERSION', details: { row: 'to', version: 1 } } },
    { error: { code: 'REFUSED' } },
    { status: 'parked' },
    {},
  ]);
  expect([await stage.effects(), ...(await balances(world))]).toEqual([
    ['first', 'last'],
    [-2, 2],
    [2, 2],
  ]);
  expect((await once.admin.list({ entity: 'wallet:w0' })).items).toHaveLength(7);
});

test('race 28: a batch locks its rows in one order, and holds no later row while it waits for an earlier', async ({
  world,
}) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const once = await stage.connect(app);
  // The policy makes the batch stop at the gate as it comes to w2, wherever that stands in its order.
  await world.sql(`alter table wallets rename to stored;
    create function stop_at_w2(id text) returns boolean language plpgsql as
      $$ begin if id = 'w2' then perform pass_gate(); end if; return true; end $$;
    create view wallets as select * from stored where stop_at_w2(id)`);
  await world.sql(`alter database ${new URL(world.databaseUrl).pathname.slice(1)} set enable_seqscan = off`);
  const worker = await stage.connect(app);
  const sent = worker.execute(transfer, { wallet: 'w3', to: 'w1' }, { requestId: 'a' });
  const other = worker.execute(transfer, { wallet: 'w4', to: 'w2' }, { requestId: 'b' });
  await stage.atGate(1);
  const free = await world.sql(
    `select id from stored where id in ('w1', 'w3', 'w4') order by id for update skip locked`,
  );
  expect(free).toEqual([{ id: 'w3' }, { id: 'w4' }]);
  await stage.openGate();
  expect(await Promise.all([sent, other])).toMatchObject(Array(2).fill({ result: [-1, 1] }));
  expect(await once.lookup('a')).toMatchObject({ attempts: 1 });
});

test('race 28: two workers move money both ways between a few wallets, beside plain transitions', async ({ world }) => {
  const stage = await openStage(world, { leaseMs: 5000 });
  const once = await stage.connect(app);
  await Promise.all(range(2).map(() => world.spawn('work', 'test/races/transfers-app.ts')));
  await Promise.all(
    range(1500).map((n) => {
      const [from, to] = [n % 12, (n + 1 + (n % 11)) % 12].map((number) => `w${number}`);
      return once.submit(n % 5 ? transfer : transition, { wallet: from, to }, { requestId: `r${n}` });
    }),
  );
  await stage.drained();
  expect(await world.sql('select sum(balance)::int as money, sum(version)::int as moves from wallets')).toEqual([
    { money: 300, moves: 2700 },
  ]);
  expect(await world.sql('select distinct status, attempts from onceward.finished')).toEqual([
    { status: 'succeeded', attempts: 1 },
  ]);
});

test('a row that stays locked holds up only the transfers that want it, and uses no attempt', async ({ world }) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const once = await stage.connect(app);
  const neighbour = await world.session();
  await neighbour.query(`begin; select from wallets where id = 'w1' for update`);
  await once.submit(transfer, { wallet: 'w0', to: 'w1' }, { requestId: 'held' });
  await once.submit(transfer, { wallet: 'w2', to: 'w0' }, { requestId: 'free' });
  await once.work();
  expect(await stage.outcome('free')).toMatchObject({ result: [-1, 1] });
  await until(() => world.count('onceward.pending where interruptions > 1'));
  await neighbour.query('rollback');
  expect(await stage.outcome('held')).toMatchObject({ result: [0, 1], attempts: 1 });
});

test('rows that cannot work are refused when the transition is defined', () => {
  const { from } = transfer.rows;
  const define = (more) => () => defineTransition({ name: 'move', input: transfer.input, decide() {}, ...more });
  expect(define({ rows: {} })).toThrow('from 1 to 16 rows');
  expect(define({ rows: { from, 1: from } })).toThrow('is named 1');
  expect(define({ rows: { from, to: { ...from, id: 'w1' } } })).toThrow('The row to of move needs');
  expect(define({ rows: { from, to: { ...from, event: 'fly' } } })).toThrow('has no event fly');
  expect(define({ rows: { from }, ...from })).toThrow('takes no machine');
});
