import { expect, test, until, untilEqual } from '../support/index.js';
import { handler, transition } from './app.js';
import { APP, envelope, LONG_LEASE_MS, openStage, patiently, range } from './stage.js';

/** Counts the rows that are ever written to `pending`, rolled back or not. */
async function countPendingRows(world) {
  await world.sql(`create sequence pended;
    create function count_pended() returns trigger language plpgsql as $$ begin perform nextval('pended'); return null; end $$;
    create trigger pended after insert on onceward.pending for each row execute function count_pended()`);
  return async () => Number((await world.sql('select last_value * is_called::int as n from pended'))[0].n);
}

test('new transitions from `execute` and from other producers commit once, and only what must wait is pending', async ({
  world,
}) => {
  const { once, effects, outcome, drained } = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const pended = await countPendingRows(world);
  expect(await once.execute(transition, { wallet: 'w0' }, { requestId: 'a' })).toMatchObject({
    status: 'succeeded',
    attempts: 1,
    replayed: false,
    result: { balance: 1 },
  });
  expect(await once.execute(transition, { wallet: 'w0' }, { requestId: 'a' })).toMatchObject({ replayed: true });
  await once.work();
  const producer = world.producer('races');
  const credit = (id: string, input = {}) => envelope(id, 'transition', { wallet: 'w0', ...input });
  await producer.send([
    credit('b'),
    credit('b'),
    credit('a'),
    credit('no', { ending: 'reject' }),
    credit('c'),
    credit('c', { failures: 1 }),
  ]);
  await untilEqual(() => producer.unfinished(), 0);
  expect([await effects(), await pended(), await world.count('onceward.quarantine')]).toEqual([['a', 'b', 'c'], 0, 1]);
  expect(await once.lookup('no')).toMatchObject({ status: 'rejected', error: { code: 'REFUSED' } });

  // A failure keeps its place and uses one attempt, and a line that has a handler in it is recorded whole.
  const mixed = ['transition', 'handler', 'transition'].map((command, index) =>
    envelope(`m${index}`, command, { wallet: 'w1' }),
  );
  await producer.send([
    credit('broken', { ending: 'throw' }),
    credit('behind'),
    ...mixed,
    credit('free', { wallet: 'w2' }),
  ]);
  expect(await outcome('behind')).toMatchObject({ result: { balance: 4 } });
  expect(await once.lookup('broken')).toMatchObject({ status: 'parked', attempts: 3 });
  expect(await outcome('m2')).toMatchObject({ result: { balance: 3 } });
  expect(await pended()).toBe(5);
  await once.admin.cancel('broken');
  await drained();
});

test('race 26: a first delivery that kills its worker is recorded when it comes again, and parks', async ({
  world,
}) => {
  const { once, effects } = await openStage(world, { leaseMs: 1000 });
  const sent = range(5).map((n) => envelope(`n${n}`, 'transition', { wallet: `w${n % 2}` }));
  await world
    .producer('races')
    .send(sent.toSpliced(2, 0, envelope('killer', 'transition', { wallet: 'w0', ending: 'die' })));
  const isOver = async () => (await world.count('onceward.finished')) === 5;
  const recordedAfterDeaths = [];
  while (recordedAfterDeaths.length < 10) {
    const worker = await world.launch('work', APP, { ONCEWARD_LEASE_MS: '1000' });
    await until(async () => worker.exit !== undefined || (await isOver()), patiently);
    if (worker.exit === undefined) break;
    recordedAfterDeaths.push(await world.count('onceward.keys'));
  }
  expect(recordedAfterDeaths.slice(0, 2)).toEqual([0, 6]);
  expect(await once.lookup('killer')).toMatchObject({ status: 'parked', reason: 'exhausted' });
  expect((await effects()).sort()).toEqual(sent.map(({ request_id }) => request_id));
});

test('race 27: nothing is answered or acknowledged before the one commit, and a duplicate ends in a replay', async ({
  world,
}) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const [worker, rival] = [await stage.connect(), await stage.connect()];
  await stage.gateCommits('insert on effects');
  await worker.work();
  const producer = world.producer('races');
  await producer.send(envelope('job', 'transition', { wallet: 'w0' }));
  await stage.atGate(1);
  const answered: string[] = [];
  const noting = (name: string, sending) => sending.finally(() => answered.push(name));
  const first = noting('first', stage.once.execute(transition, { wallet: 'w1' }, { requestId: 'call' }));
  await stage.atGate(2);
  const duplicates = [
    noting('execute', rival.execute(transition, { wallet: 'w1' }, { requestId: 'call' })),
    noting('submit', rival.submit(transition, { wallet: 'w0' }, { requestId: 'job' })),
  ];
  // This one is recorded while its line is held, so its worker leaves it to the holder.
  await worker.submit(handler, { wallet: 'w0' }, { requestId: 'later' });
  await until(() => stage.backends(`wait_event = 'transactionid'`));
  expect([answered, await producer.unfinished(), await stage.once.lookup('call')]).toEqual([[], 1, undefined]);

  await stage.openGate();
  expect(await first).toMatchObject({ status: 'succeeded', replayed: false });
  expect(await Promise.all(duplicates)).toMatchObject(Array(2).fill({ status: 'succeeded', replayed: true }));
  expect(await stage.outcome('later')).toMatchObject({ result: { balance: 2 } });
  expect((await stage.effects()).sort()).toEqual(['call', 'job', 'later']);
});

test('race 27: a recorded request of the line is not overtaken, even if it commits while its duplicate waits', async ({
  world,
}) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  await stage.once.submit(handler, { wallet: 'w0' }, { requestId: 'recorded' });
  expect(await stage.once.execute(transition, { wallet: 'w0' }, { requestId: 'second' })).toMatchObject({
    result: { balance: 2 },
  });

  // The trigger holds the batch between its look at the line's lock and its keys.
  await world.sql(`create function keys_gate() returns trigger language plpgsql as $$ begin perform pass_gate(); return new; end $$;
    create trigger gate before insert on onceward.keys for each row when (new.request_id = 'a-next') execute function keys_gate()`);
  await stage.once.work();
  await world.producer('races').send(['b-first', 'a-next'].map((id) => envelope(id, 'transition', { wallet: 'w1' })));
  await stage.atGate(1);
  const tx = await world.session();
  await tx.query('begin');
  await stage.once.submit(transition, { wallet: 'w1' }, { requestId: 'b-first', tx });
  await tx.query('commit');
  await stage.openGate();
  expect(await stage.outcome('a-next')).toMatchObject({ result: { balance: 2 } });
});
