import { defineCommand, defineTransition, defineWorkflow, webhookSink } from 'onceward';
import { z } from 'zod';
import { openReceiver, secret } from '../events/receiver.js';
import { ledger, openBank, SETUPS, wallet } from '../support/bank.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const waitMs = 20_000;
const runAt = new Date(4e12);
const common = { input: z.string(), entity: (entity) => entity };
const write = async ({ tx, requestId }) => void (await tx.insert(ledger).values({ requestId, amount: 0 }));
const save = defineCommand({ ...common, name: 'save', supersedes: true, handle: write });
const plain = defineCommand({ ...common, name: 'plain', handle: write });

async function waiting(world, entity) {
  const rows = await world.sql('select request_id from onceward.pending where entity = $1 order by seq', [entity]);
  return rows.map((row) => row.request_id);
}

test('a command with supersedes and no entity is refused by name', () => {
  const options = { name: 'lone', input: z.null(), supersedes: true, handle() {} };
  for (const define of [defineCommand, defineWorkflow])
    expect(() => define(options)).toThrow('lone has supersedes, so it needs an entity');
});

test('every route supersedes, a duplicate does not, and whoever waits hears of it', async ({ world }) => {
  const parent = defineWorkflow({
    name: 'parent',
    input: z.null(),
    handle: async ({ step }) => (await step.run('save', save, 'e', { requestId: 'awaited', runAt })).status,
  });
  const submitter = defineCommand({
    name: 'submitter',
    input: z.null(),
    handle: ({ submit }) => submit('save', save, 'e', { requestId: 'child', runAt }),
  });
  const receiver = await openReceiver(world);
  const sinks = [webhookSink({ url: receiver.url, secret, finished: true })];
  const open = () => openBank(world, [save, plain, parent, submitter], {}, { sinks });
  const [{ once, effects }, { once: other }] = [await open(), await open()];
  await once.work();
  const expectLast = (id) => untilEqual(() => waiting(world, 'e'), ['plain', 'elsewhere', id]);
  await once.submit(plain, 'e', { requestId: 'plain', runAt });
  await once.submit(save, 'e', { requestId: 'elsewhere', scope: 'other', runAt });

  const first = other.submit(save, 'e', { requestId: 'first', runAt, waitMs });
  await expectLast('first');
  await untilEqual(() => world.count('onceward.supersessions'), 0);
  await once.submit(save, 'e', { requestId: 'second', runAt });
  expect(await waiting(world, 'e')).toEqual(['plain', 'elsewhere', 'second']);
  expect(await first).toMatchObject({ status: 'cancelled' });
  expect(await once.submit(save, 'e', { requestId: 'first', runAt })).toMatchObject({ replayed: true });
  const { timeline } = await once.admin.history('first');
  expect(timeline).toMatchObject([{ event: 'accepted' }, { event: 'cancelled', detail: 'superseded by second' }]);

  const tx = await world.session();
  await tx.query('begin');
  await other.submit(save, 'e', { requestId: 'rolled-back', runAt, tx });
  await tx.query('rollback; begin');
  await other.submit(save, 'e', { requestId: 'tx', runAt, tx });
  expect(await once.lookup('second')).toMatchObject({ status: 'queued' });
  await tx.query('commit');
  await expectLast('tx');

  // The one that was sent first commits last.
  await tx.query('begin');
  await other.submit(save, 'e', { requestId: 'late-commit', tx });
  await once.submit(save, 'e', { requestId: 'overtook', runAt });
  await tx.query('commit');
  await expectLast('overtook');

  await once.submit(parent, null, { requestId: 'parent' });
  await expectLast('awaited');
  await once.submit(submitter, null, { requestId: 'submitter' });
  await expectLast('child');
  expect(await once.lookup('parent', { waitMs })).toMatchObject({ result: 'cancelled' });

  const envelope = (id) => ({ request_id: id, command: 'save', input: 'e' });
  await world.producer('bank').send([envelope('raw-1'), envelope('raw-2'), envelope('raw-3'), envelope('first')]);
  await untilEqual(() => waiting(world, 'e'), ['plain', 'elsewhere']);
  expect(await effects()).toEqual(['raw-3']);
  await untilEqual(
    () => receiver.taken.flatMap((event) => (event.data.status === 'cancelled' ? event.request_id : [])).sort(),
    ['awaited', 'child', 'first', 'late-commit', 'overtook', 'raw-1', 'raw-2', 'second', 'tx'],
  );
  await untilEqual(() => world.count('onceward.supersessions'), 0);
});

test('of two processes the last survives, what has begun is spared, and what is locked never starts', async ({
  world,
}) => {
  let release = () => {};
  const started = [];
  const slow = defineCommand({
    ...common,
    name: 'slow',
    supersedes: true,
    async handle(context) {
      started.push(context.requestId);
      if (context.requestId === 'running')
        await new Promise((resolve) => {
          release = resolve;
        });
      await write(context);
    },
  });
  const flow = defineWorkflow({
    ...common,
    name: 'flow',
    supersedes: true,
    handle: ({ step }) => step.sleep('sleep', { until: runAt }),
  });
  const open = () => openBank(world, [save, slow, flow], { redis: null });
  const [{ once, effects }, { once: other }] = [await open(), await open()];
  await Promise.all([once.work(), other.work()]);
  const race = (entity, options) =>
    Promise.all(
      [once, other].map(async (each, side) => {
        for (let n = 0; n < 12; n++)
          await each.submit(save, entity, { requestId: `${entity}-${side}-${n}`, ...options });
      }),
    );
  const lastOf = async (entity) =>
    (
      await world.sql(`select request_id from onceward.keys where request_id like $1 || '-%' order by seq`, [entity])
    ).at(-1).request_id;
  await Promise.all([race('later', { runAt }), race('now', {})]);
  await untilEqual(() => waiting(world, 'later'), [await lastOf('later')]);
  await untilEqual(() => waiting(world, 'now'), [], { timeoutMs: 5000 });
  expect((await effects()).at(-1)).toBe(await lastOf('now'));

  await once.submit(slow, 's', { requestId: 'running' });
  await until(() => started.length);
  await once.submit(slow, 's', { requestId: 'locked' });
  const holder = await world.session();
  await holder.query(`begin; select from onceward.pending where request_id = 'locked' for update`);
  await other.submit(slow, 's', { requestId: 'last' });
  // With the supersession locked too, only the check before each run can keep the request from starting.
  const second = await world.session();
  await second.query('begin; lock table onceward.supersessions in share mode');
  await holder.query('commit');
  release();
  await once.lookup('running', { waitMs });
  await once.submit('debit', { walletId: 'w', amount: 1 }, { requestId: 'meanwhile', waitMs });
  expect(started).toEqual(['running']);
  await second.query('commit');
  expect(await once.lookup('last', { waitMs })).toMatchObject({ status: 'succeeded' });
  expect(started).toEqual(['running', 'last']);

  await once.submit(flow, 'f', { requestId: 'begun' });
  await until(async () => (await once.lookup('begun')).suspended);
  for (const requestId of ['behind', 'newest']) await once.submit(flow, 'f', { requestId });
  await untilEqual(() => waiting(world, 'f'), ['begun', 'newest']);
});

test('on PGlite with no worker, transitions supersede, and a request can be moved and paused', async ({ world }) => {
  const set = defineTransition({
    name: 'set',
    input: z.null(),
    machine: wallet,
    event: 'debit',
    id: () => 'w',
    supersedes: true,
    decide: ({ insert, requestId }) => insert(ledger, { requestId, amount: 0 }),
  });
  const { once, effects } = await openBank(world, [set], SETUPS.PGlite, { maxBacklog: 9, maxBacklogPerScope: 9 });
  await once.db.transaction(async (tx) => {
    for (const requestId of ['a', 'b']) await once.submit(set, null, { requestId, tx });
  });
  expect(await once.execute(set, null, { requestId: 'b' })).toMatchObject({ status: 'succeeded' });
  await once.submit(set, null, { requestId: 'c', runAt });
  await once.admin.pause({ command: 'set' });
  await once.reschedule('c', { runAt: new Date(0) });
  expect(await once.execute(set, null, { requestId: 'c', waitMs: 50 })).toMatchObject({ status: 'queued' });
  await once.admin.resume({ command: 'set' });
  await once.execute(set, null, { requestId: 'c' });
  expect(await effects()).toEqual(['b', 'c']);
});

test('a request whose entity becomes known late supersedes then', async ({ world }) => {
  const { once, effects } = await openBank(world, [save]);
  const { once: lacking } = await openBank(world, []);
  await once.submit(save, 'e', { requestId: 'first', runAt });
  await lacking.work();
  await world.producer('bank').send({ request_id: 'raw', command: 'save', input: 'e' });
  await until(() => world.count('onceward.pending where not entity_known'));
  await once.work();
  expect(await once.lookup('first', { waitMs })).toMatchObject({ status: 'cancelled' });
  await untilEqual(effects, ['raw']);
});
