import { expect, test, untilEqual } from '../support/index.js';
import { openLedger } from './ledger-down.js';

const numbers = (length: number) => Array.from({ length }, (_, index) => index);
const redriveAll = { action: 'redrive', filter: {} } as const;

test("an account's requests are redriven oldest first, and none that is in doubt or kept", async ({ world }) => {
  const { once, ledger, park, settle } = await openLedger(world);
  const { admin } = once;
  await park(60, { account: 'a' });
  const worker = await once.work();
  await settle('charge', null, 'doubtful');
  await settle('charge', null, 'kept', 'acme');
  await settle('broken', 'No.', 'other');
  await admin.resolve('kept', { scope: 'acme', step: 'pay', outcome: { kind: 'absent' }, resume: false });
  await worker.stop();

  expect(await admin.bulk.groups()).toMatchObject([
    { command: 'post', reason: 'exhausted', count: 60, causes: [{ count: 60, oldest: { requestId: 'p0' } }] },
    { command: 'broken', count: 1 },
  ]);
  const preview = await admin.bulk.preview(redriveAll);
  expect(preview).toMatchObject({ count: 61, more: false, leftOut: { inDoubt: 1, kept: 1 } });
  expect(preview.first.map(({ requestId }) => requestId)).toEqual(numbers(10).map((n) => `p${n}`));
  const account = await admin.bulk.run({ ...redriveAll, id: 'x', asOf: preview.asOf, actor: 'night', note: 'Back' });
  expect(account).toMatchObject({ done: 61, finished: true });
  expect((await admin.list({ status: 'parked' })).items.map(({ requestId }) => requestId)).toEqual([
    'kept',
    'doubtful',
  ]);

  ledger.up = true;
  await once.work();
  await untilEqual(() => ledger.posted, numbers(60));
  expect((await admin.history('p7')).timeline).toContainEqual(
    expect.objectContaining({ event: 'redriven', actor: 'night', note: 'Back' }),
  );
});

test('a run that is stopped, repeated and joined by another process acts once on each', async ({ world }) => {
  const { once, parkMany, parked, post } = await openLedger(world);
  await parkMany(1700);
  const { bulk } = once.admin;
  const options = { ...redriveAll, id: 'x', asOf: (await bulk.preview(redriveAll)).asOf, note: 'Back' };
  const stopping = new AbortController();
  const stopped = await bulk.run({ ...options, signal: stopping.signal, onProgress: () => stopping.abort() });
  expect(stopped).toMatchObject({ done: 500, finished: false });
  expect(await parked()).toBe(1200);

  // These have parked again since the preview, so a repeat must not take them a second time.
  await world.sql(`update onceward.pending set status = 'parked', reason = 'exhausted', ready_at = now()
    where status = 'queued'`);
  const rival = { ...options, id: 'y' };
  const [ours, , theirs] = await Promise.all([bulk.run(options), post('bulk.step', options), bulk.run(rival)]);
  expect(ours.done + theirs.done).toBe(1700);
  expect(await bulk.run(options)).toMatchObject({ done: ours.done, finished: true });
  expect(await parked()).toBe(500);
  const events = `select count(*)::int, count(distinct seq)::int as requests from onceward.history where event = 'redriven'`;
  expect(await world.sql(events)).toEqual([{ count: 1700, requests: 1700 }]);
  await expect(bulk.step({ ...options, action: 'cancel' })).rejects.toMatchObject({ code: 'IDEMPOTENCY_KEY_REUSED' });
});

test('a cancel keeps to its filter and its preview, and a filter that would widen it is refused', async ({ world }) => {
  const { once, submit, post, ledger } = await openLedger(world);
  const { bulk } = once.admin;
  for (const [n, scope] of ['', 'acme', '', 'acme'].entries()) await submit(n, 'a', scope);
  const target = { action: 'cancel', filter: { status: 'queued', scope: '' } } as const;
  const { asOf, count } = await bulk.preview(target);
  await untilEqual(async () => (await world.sql('select clock_timestamp() > $1 as later', [asOf]))[0].later, true);
  await submit(4, 'a', '');
  expect([count, (await bulk.run({ ...target, id: 'x', asOf })).done]).toEqual([2, 2]);
  ledger.up = true;
  await once.work();
  await untilEqual(() => ledger.posted.toSorted(), [1, 3, 4]);

  for (const filter of [{ scpoe: 'acme' }, { scope: null }, { status: 'succeeded' }, undefined]) {
    await expect(bulk.preview({ action: 'cancel', filter })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    expect((await post('bulk.preview', { action: 'cancel', filter })).body.code).toBe('INVALID_INPUT');
  }
});

test('the CLI previews, asks before it cancels, and gives an account', async ({ world }) => {
  const { run, parkMany, parked } = await openLedger(world);
  await parkMany(1200);
  const asked = await run('cancel', '--all', '--scope', 'acme', '--note', 'A bad import');
  expect(asked.output).toMatch(/To cancel: 600\. Scopes: "acme" \(600\).*Nothing was cancelled/s);
  expect([asked.exit, await parked()]).toEqual([2, 1200]);
  const done = await run('cancel', '--all', '--scope', 'acme', '--note', 'A bad import', '--yes');
  expect(done.output).toMatch(/So far: 500\.\nCancelled 600 of 600\./);
  expect([done.exit, await parked()]).toEqual([0, 600]);
});
