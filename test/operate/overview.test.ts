import { defer, defineCommand } from 'onceward';
import { z } from 'zod';
import { debit, openBank } from '../support/bank.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const input = { walletId: 'w', amount: 1 };
const act = defineCommand({
  name: 'act',
  input: z.looseObject({ how: z.string() }),
  entity: ({ how }) => how,
  retry: { attempts: 2, baseMs: 600_000, maxMs: 600_000 },
  hide: ['card.number'],
  handle({ input, emit }) {
    if (input.how === 'throw') throw new Error('broken');
    if (input.how === 'defer') throw defer({ afterMs: 600_000 });
    emit('seen', input);
    return input;
  },
});

test('the overview adds up all processes, past and present, and the metrics name what each saw', async ({ world }) => {
  const gone = await openBank(world, []);
  await gone.once.execute(debit, input, { requestId: 'a' });
  await gone.once.close();

  const { once } = await openBank(world, []);
  await once.submit(debit, input, { requestId: 'a' });
  await once.submit(debit, { ...input, amount: 2 }, { requestId: 'a' }).catch(() => {});
  await once.submit(debit, { ...input, amount: 5000 }, { requestId: 'b' });
  expect(await once.admin.overview()).toMatchObject({ backlog: { count: 1, oldestAt: expect.any(Date) }, workers: [] });
  const worker = await once.work();
  const producer = world.producer('bank');
  await producer.send({ request_id: 'a', command: 'debit', input }, 'rubbish');

  const totals = async () => {
    const { series } = await once.admin.overview({ spanMs: 600_000 });
    const names = ['accepted', 'succeeded', 'rejected', 'duplicates', 'conflicts', 'quarantined'] as const;
    return names.map((name) => series.reduce((sum, sample) => sum + sample[name], 0));
  };
  await untilEqual(totals, [2, 1, 1, 2, 1, 1], { timeoutMs: 40_000 });
  expect((await once.admin.metrics()).split('\n')).toEqual(
    expect.arrayContaining([
      'onceward_outcomes_total{command="debit",outcome="rejected",app="bank"} 1',
      'onceward_duplicates_total{caught="record",app="bank"} 1',
      'onceward_duplicates_total{caught="admit",app="bank"} 1',
      'onceward_quarantined{app="bank"} 1',
      'onceward_workers{app="bank"} 1',
      'onceward_backlog{app="bank"} 0',
    ]),
  );
  await worker.stop();
  expect((await once.admin.overview()).workers).toEqual([]);
});

test('metrics still answer while Postgres is away', async ({ world }) => {
  const proxy = await world.proxy(world.databaseUrl);
  const { once } = await openBank(world, [], { database: proxy.url });
  proxy.refuse();
  expect(await once.admin.metrics()).toContain('onceward_postgres_up{app="bank"} 0');
});

test('history says why a request waits, and behind what', async ({ world }) => {
  const { once } = await openBank(world, [act]);
  const waiting = async (id: string) => (await once.admin.history(id)).waiting;
  const runAt = new Date(2e12);
  await once.submit(act, { how: 'return' }, { requestId: 'delayed', runAt });
  for (const [requestId, how] of [
    ['retry', 'throw'],
    ['next', 'throw'],
    ['last', 'throw'],
    ['deferred', 'defer'],
  ]) {
    await once.submit(act, { how }, { requestId });
  }
  expect(await waiting('retry')).toEqual({ why: 'no_worker' });
  await once.work();
  await until(async () => (await waiting('retry'))?.why === 'retry' && (await waiting('deferred'))?.why === 'deferred');
  expect(await waiting('delayed')).toEqual({ why: 'delayed', until: runAt });
  expect(await waiting('last')).toEqual({
    why: 'behind',
    ahead: 2,
    head: { requestId: 'retry', command: 'act', status: 'queued' },
  });
});

test('hidden fields reach the handler and the caller, and no operator', async ({ world }) => {
  const { once } = await openBank(world, [act]);
  const sent = { how: 'return', card: { number: 'secret', brand: 'visa' } };
  expect(await once.execute(act, sent, { requestId: 'r', scope: 's' })).toMatchObject({ result: sent });
  const shown = [await once.admin.history('r', { scope: 's' }), await once.admin.list({ requestId: 'r' })];
  expect(shown).toMatchObject([
    { input: { card: { number: '[hidden]', brand: 'visa' } } },
    { items: [{ scope: 's' }] },
  ]);
  expect(JSON.stringify(shown)).not.toContain('secret');
});

test('a transition that succeeds writes to three of our tables, and to no other', async ({ world }) => {
  const { once } = await openBank(world, []);
  await once.work();
  const waitMs = 30_000;
  await Promise.all(Array.from({ length: 200 }, (_, n) => once.submit(debit, input, { requestId: `${n}`, waitMs })));
  await once.close();
  const written = `select relname, n_tup_ins::int, n_tup_upd::int from pg_stat_user_tables
    where schemaname = 'onceward' and n_tup_ins + n_tup_upd > 20 order by 1`;
  await untilEqual(
    () => world.sql(written),
    ['finished', 'keys', 'pending'].map((relname) => ({ relname, n_tup_ins: 200, n_tup_upd: 0 })),
  );
});
