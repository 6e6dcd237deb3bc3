import { holdingOf, readHeads } from '../../src/settle/lines-sql.js';
import { expect, test, until } from '../support/index.js';
import { handler } from './app.js';
import { LONG_LEASE_MS, openStage, PASS_GATE, range } from './stage.js';

test('a line that was read ahead is held only if its head is as it was, and its follower is woken', async ({
  world,
}) => {
  const { once } = await openStage(world, { leaseMs: LONG_LEASE_MS });
  for (const requestId of ['first', 'second']) await once.submit(handler, { wallet: 'w0' }, { requestId });
  const [session, rival] = [await world.session(), await world.session()];
  const [{ line }] = await world.sql('select line from onceward.pending');
  const [head] = await readHeads(session, [line]);
  const holdAfter = async (change: string) => {
    await session.query(`begin; ${change}`);
    const answer = await session.query(holdingOf(head, 1000)).then(
      () => 'held',
      ({ code }) => code,
    );
    await session.query('rollback');
    return answer;
  };
  for (const change of [
    `update onceward.pending set fence = gen_random_uuid()`,
    `delete from onceward.pending where request_id = 'first'`,
    `delete from onceward.pending`,
    `update onceward.pending set place = 0 where request_id = 'second'`,
    `insert into onceward.pauses (app, command, scope) values ('races', 'handler', '')`,
  ]) {
    expect(await holdAfter(change), change).toBe('OW003');
  }
  await rival.query(`begin; select pg_advisory_xact_lock(${line})`);
  expect(await holdAfter('select')).toBe('OW003');
  await rival.query('rollback');

  await world.sql(`update onceward.pending set due_at = now() + interval '1 hour' where request_id = 'second'`);
  await session.query(holdingOf(head, 1000));
  expect(await world.count(`onceward.pending where request_id = 'second' and due_at < now() + interval '2 s'`)).toBe(1);
});

test('a handler that starts on a head which has changed since it was read commits nothing, and uses no attempt', async ({
  world,
}) => {
  const { once, effects, drained } = await openStage(world, { leaseMs: 5000 });
  // Each handler takes the fence from requests that are about to run, as an operator's action would.
  const refence = `update onceward.pending set fence = gen_random_uuid() where seq in (
    select seq from onceward.pending order by seq offset 12 limit 1 for update skip locked)`;
  await once.work();
  const ids = range(400).map((n) => `r${n}`);
  await Promise.all(
    ids.map((requestId, n) => once.submit('fragile', { wallet: `w${n % 300}`, sql: refence }, { requestId })),
  );
  await drained();
  expect((await effects()).sort()).toEqual(ids.sort());
  expect(await world.sql('select distinct status, attempts from onceward.finished')).toEqual([
    { status: 'succeeded', attempts: 1 },
  ]);
  expect(await world.sql('select sum(balance)::int as sum from wallets')).toEqual([{ sum: 400 }]);
});

test('a submit beside a worker skips the queue only while that worker has room', async ({ world }) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const jobs = async () => Number(await world.redis.call('get', 'bull:onceward-races:id'));
  await stage.once.work();
  const slow = (n: number) =>
    stage.once.submit(handler, { wallet: `w${n}`, sql: PASS_GATE }, { requestId: `slow${n}` });
  for (const n of range(6)) await slow(n);
  await stage.atGate(6);
  expect(await jobs()).toBe(0);
  for (const n of range(4)) await slow(6 + n);
  await until(jobs);
  await stage.openGate();
  await stage.drained();
  expect(await stage.effects()).toHaveLength(10);
});
