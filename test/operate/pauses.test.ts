import { defineCommand, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { openAdmin } from '../http/admin/port.js';
import { debit, ledger, openBank } from '../support/bank.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const waitMs = 20_000;
const scope = 'acme';

test('with two workers, a paused scope starts nothing by any route, and goes on in order when resumed', async ({
  world,
}) => {
  const started = [];
  const write = ({ tx }, requestId) => tx.insert(ledger).values({ requestId, amount: 0 });
  const note = defineCommand({
    name: 'note',
    input: z.string().nullable(),
    entity: (entity) => entity,
    retry: { baseMs: 3_600_000, maxMs: 3_600_000 },
    async handle(context) {
      started.push(context.requestId);
      if (context.requestId === 'retry' && context.attempt === 1) throw new Error('broken');
      await write(context, context.requestId);
    },
  });
  const flow = defineWorkflow({
    name: 'flow',
    input: z.boolean(),
    signals: { go: z.null() },
    async handle({ step, input, requestId }) {
      started.push(requestId);
      if (input) await step.waitFor('wait', { on: 'go', timeoutMs: 3_600_000 });
      await step.transaction('write', async (context) => void (await write(context, requestId)));
    },
  });
  const parent = defineCommand({
    name: 'parent',
    input: z.null(),
    handle: ({ submit }) => submit('child', note, null, { requestId: 'child', scope }),
  });
  const open = () => openBank(world, [note, flow, parent]);
  const { once, effects } = await open();
  const [{ once: second }, { once: caller }] = [await open(), await open()];
  await Promise.all([once.work(), second.work()]);
  await once.submit(note, null, { requestId: 'retry', scope });
  await once.submit(flow, true, { requestId: 'woken', scope });
  await untilEqual(() => world.count(`onceward.pending where attempts = 1 or suspended_on = 'wait'`), 2);

  // The pause meets workers that are in the middle of a backlog.
  const busy = Array.from({ length: 120 }, (_, index) => `busy-${index}`);
  await Promise.all(busy.map((requestId, index) => caller.submit(note, `busy-${index % 3}`, { requestId, scope })));
  await until(() => started.length > 5);
  await caller.admin.pause({ scope });
  const startedBefore = [...started];
  const doneBefore = await effects();
  expect(doneBefore.length).toBeLessThan(busy.length);

  const lined = ['line-1', 'line-2', 'line-3'];
  await caller.submit(note, 'e', { requestId: 'line-1', scope });
  await world.producer('bank').send({ request_id: 'line-2', command: 'note', input: 'e', scope });
  await until(() => once.lookup('line-2', { scope }));
  expect(await once.execute(note, 'e', { requestId: 'line-3', scope, waitMs: 50 })).toMatchObject({ status: 'queued' });
  const executing = caller.execute(note, null, { requestId: 'execute', scope });
  await caller.submit(debit, { walletId: 'w', amount: 1 }, { requestId: 'transition', scope });
  await caller.submit(flow, false, { requestId: 'workflow', scope });
  await caller.sendSignal(flow, 'go', null, { requestId: 'woken', scope });
  await caller.submit(parent, null, { requestId: 'parent', waitMs });
  await world.sql(`update onceward.pending set ready_at = now(), due_at = now() where request_id = 'retry'`);
  const heads = ['line-1', 'execute', 'transition', 'workflow', 'woken', 'child', 'retry'];
  // A request is left due once a worker has met it. The sweeper alone finds the last one, and so has passed them all.
  await untilEqual(() => world.count('onceward.pending where request_id = any($1) and due_at <= now()', [heads]), 7);
  await caller.submit(note, null, { requestId: 'other', runAt: new Date(Date.now() + 100), waitMs });
  expect(started).toEqual([...startedBefore, 'other']);
  expect(await effects()).toEqual([...doneBefore, 'other']);

  await caller.admin.resume({ scope });
  // Anything that had to wait for a lease would take far longer.
  await untilEqual(() => world.count('onceward.pending'), 0, { timeoutMs: 6000 });
  expect(await executing).toMatchObject({ status: 'succeeded' });
  const done = await effects();
  expect(done.toSorted()).toEqual([...new Set([...busy, ...lined, ...heads, 'other'])].sort());
  expect(done.filter((id) => id.startsWith('line'))).toEqual(lined);
  const ofEntity = (ids) => ids.filter((id) => id.startsWith('busy') && id.slice(5) % 3 === 0);
  const recorded = await world.sql('select request_id from onceward.keys order by seq');
  expect(ofEntity(done)).toEqual(ofEntity(recorded.map((row) => row.request_id)));
});

test('a pause waits for a run that read its request just before, and execute goes on with no worker', async ({
  world,
}) => {
  const order = [];
  let finishCheck = () => {};
  const checking = new Promise((resolve) => {
    finishCheck = resolve;
  });
  let checks = 0;
  // The second check is the worker's, which comes between its read and the handler.
  const input = {
    '~standard': {
      validate: async (value) => {
        if (++checks === 2) await checking;
        return { value };
      },
    },
  };
  const slow = defineCommand({ name: 'slow', input, handle: ({ requestId }) => void order.push(requestId) });
  const { once } = await openBank(world, [slow], { redis: null });
  const running = once.execute(slow, null, { requestId: 'early', waitMs: 5000 });
  await until(() => checks >= 2);
  const pausing = once.admin.pause({ command: 'slow' }).then(() => order.push('paused'));
  await until(() =>
    world.count(`pg_stat_activity where datname = current_database() and query like 'select virtual%'`),
  );
  finishCheck();
  await Promise.all([running, pausing]);
  expect(order).toEqual(['early', 'paused']);

  const waiting = once.execute(slow, null, { requestId: 'late' });
  await until(() => world.count('onceward.pending where due_at <= now()'));
  await once.admin.resume({ command: 'slow' });
  expect(await waiting).toMatchObject({ status: 'succeeded' });
});

test('pauses say what they did, are on the record, and refuse what could widen them', async ({ world }) => {
  const { once, post, run } = await openAdmin(world, { work: false });
  const { admin } = once;
  await expect(admin.pause({ command: 'chrage' })).rejects.toThrow('no command named chrage');
  await expect(admin.resume({ command: 'chrage' })).rejects.toMatchObject({ code: 'UNKNOWN_COMMAND' });
  for (const target of [undefined, {}, { command: '' }, { comand: 'charge', scope }, { scope: null }, { scope: '\n' }])
    await expect(admin.pause(target)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  expect(await post('pause', { scope })).toMatchObject({ status: 400 });

  const twice = await Promise.all([1, 2].map(() => admin.pause({ scope: '', actor: 'ana', note: 'audit' })));
  expect(twice.map(({ outcome }) => outcome).sort()).toEqual(['already_paused', 'paused']);
  const empty = { command: null, scope: '', actor: 'ana', note: 'audit', at: expect.any(Date) };
  expect(await once.execute('broken', 'boom', { requestId: 'r', scope })).toMatchObject({ status: 'parked' });
  expect(await admin.pause({ command: 'charge', scope: '' })).toMatchObject({ outcome: 'paused', coveredBy: [empty] });
  expect(await admin.resume({ command: 'charge' })).toMatchObject({
    outcome: 'not_paused',
    coveredBy: [],
    partlyCoveredBy: [empty, { command: 'charge', scope: '' }],
  });
  expect(await run('resume', '--command', 'charge', '--scope', '', '-m', 'fixed')).toMatchObject({
    exit: 2,
    output: expect.stringMatching(/^Ended the pause of charge in the scope ""\.\nAll of it is still held by .* by ana/),
  });
  expect((await post('pause', { scope, note: 'unpaid' })).body).toMatchObject({ pause: { scope, note: 'unpaid' } });
  const first = await admin.pauses.list({ limit: 1 });
  expect(first.items).toMatchObject([{ scope }]);
  expect(await admin.pauses.list({ cursor: first.next })).toEqual({ items: [empty], next: undefined });
  expect((await run('pauses', '--log')).output).toMatch(
    /paused +\(all\) +"acme".*\n.*resumed +charge +"" .* fixed\n.*paused +charge .*\n.*paused +\(all\) +"" +ana +audit\s*$/,
  );

  await world.sql(`update onceward.pause_log set at = now() - interval '100 days' where event = 'paused'`);
  await admin.purge();
  expect((await admin.pauses.log()).items).toMatchObject([{ event: 'resumed' }]);
  expect((await admin.pauses.list()).items).toHaveLength(2);
});
