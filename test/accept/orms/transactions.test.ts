import { inspect } from 'node:util';
import { bullmqSink, defineCommand, defineWorkflow, SetupError } from 'onceward';
import { z } from 'zod';
import { connectionOf } from '../../../src/adapters/orms/connection.js';
import { queryRows } from '../../../src/adapters/postgres/sql.js';
import { ledger, openBank } from '../../support/bank.js';
import { expect, test, until } from '../../support/index.js';
import { ORMS } from './clients.js';

const AWKWARD = `?, \\?, $1 $$ $a :name {"a",NULL} ' \\ é😀`;
const UNDO = new Error('undo');

const echo = defineCommand({
  name: 'echo',
  input: z.object({ text: z.string() }),
  entity: ({ text }) => text,
  async handle({ input, tx, requestId }) {
    await tx.insert(ledger).values({ requestId, amount: 0 });
    return input;
  },
});
const waits = defineWorkflow({
  name: 'waits',
  input: z.null(),
  signals: { go: z.string() },
  handle: ({ step }) => step.waitFor('go', { on: 'go', timeoutMs: 60_000 }),
});
const calls = defineWorkflow({
  name: 'calls',
  input: z.null(),
  retry: { attempts: 1 },
  handle: ({ step }) =>
    step.call('send', { request: null, value: z.string(), send: () => Promise.reject(new Error('no answer')) }),
});

test.for(Object.keys(ORMS))('a transaction of %s', async (name, { world }) => {
  const sinks = [bullmqSink({ queue: 'events', finished: true })];
  const { once, effects } = await openBank(world, [echo, waits, calls], {}, { sinks });
  const { client, transaction } = await ORMS[name](world);
  const undone = (work) =>
    expect(transaction((tx, run) => work(tx, run).then(() => Promise.reject(UNDO)))).rejects.toBe(UNDO);
  const submit = (tx, requestId, text = AWKWARD, more = {}) => once.submit(echo, { text }, { requestId, tx, ...more });
  const ended = async (id, options = {}) => await once.lookup(id, { ...options, waitMs: 20_000 });
  const own = (id) => `insert into ledger (request_id, amount) values ('${id}', 0)`;

  // The first call checks the schema, through the transaction.
  await undone(async (tx, run) => {
    await run(own('undone'));
    await submit(tx, 'rolled-back');
  });
  expect(await world.count('onceward.keys')).toBe(0);

  // Prisma must not take this id for a date.
  const id = '2030-01-02T03:04:05.000Z';
  const runAt = new Date('2100-01-02T03:04:05.678Z');
  const finished = await transaction(async (tx, run) => {
    await run(own('own'));
    const first = await submit(tx, id);
    expect(first).toMatchObject({ status: 'queued', replayed: false });
    expect(await submit(tx, id)).toEqual({ ...first, replayed: true });
    await expect(submit(tx, id, 'other')).rejects.toMatchObject({
      code: 'IDEMPOTENCY_KEY_REUSED',
      fields: [{ field: 'text' }],
    });
    await submit(tx, 'later', 'later', { runAt, scope: 'NULL' });
    expect(await world.count('onceward.keys')).toBe(0);
    return [tx];
  });
  expect(await world.sql(`select ready_at from onceward.pending where scope = 'NULL'`)).toEqual([{ ready_at: runAt }]);
  await once.work();
  const record = await ended(id);
  expect(record).toMatchObject({ status: 'succeeded', result: { text: AWKWARD } });
  expect(await transaction((tx) => submit(tx, id))).toEqual({ ...record, replayed: true });
  expect(await effects()).toEqual(['own', id]);

  const signal = (tx, value) => once.sendSignal(waits, 'go', value, { requestId: 'waits', tx });
  await once.submit(waits, null, { requestId: 'waits' });
  await undone((tx) => signal(tx, 'undone'));
  await transaction(async (tx) => {
    expect(await signal(tx, AWKWARD)).toEqual({ replayed: false, late: false });
    expect(await signal(tx, AWKWARD)).toEqual({ replayed: true, late: false });
    await expect(signal(tx, 'other')).rejects.toMatchObject({ code: 'IDEMPOTENCY_KEY_REUSED' });
  });
  expect(await ended('waits')).toMatchObject({ result: { value: AWKWARD } });
  expect(await transaction((tx) => signal(tx, AWKWARD))).toEqual({ replayed: true, late: true });

  const resolve = (tx, id, value, more = {}) =>
    once.admin.resolve(id, { outcome: { kind: 'done', value }, note: AWKWARD, tx, ...more });
  await once.submit(calls, null, { requestId: 'calls' });
  await until(async () => (await once.lookup('calls')).status === 'parked');
  await expect(once.guard({ requestId: 'guard' }, () => new Map())).rejects.toMatchObject({ code: 'REQUEST_PARKED' });
  const { revision } = await once.admin.history('calls');
  await undone((tx) => resolve(tx, 'guard', 'undone'));
  await transaction(async (tx) => {
    const step = 'send';
    await expect(resolve(tx, 'calls', 1, { step })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    await expect(resolve(tx, 'calls', '', { step, ifRevision: '0-000000000000' })).rejects.toThrow('has changed');
    expect(await resolve(tx, 'calls', AWKWARD, { step, ifRevision: revision })).toEqual({ resolved: true });
    expect(await resolve(tx, 'guard', AWKWARD)).toEqual({ resolved: true });
  });
  for (const id of ['calls', 'guard']) expect(await ended(id)).toMatchObject({ status: 'succeeded', result: AWKWARD });

  // Every kind of value arrives, and comes back, as it does through pg.
  const values = `select $1::bytea as bytes, $2::text[] as list, $3::uuid as "Id", 9007199254740993 as big, 1::bigint as small,
    2 as int, 0.1::float8 as float, true as yes, false as no, null::int as nothing, pg_sleep(0) as void,
    '{"a": [1]}'::json as json, '? $a $$' as marks, $3::uuid is null as again from generate_series(1, 2)`;
  const parameters = [Buffer.from([0, 255]), [AWKWARD, null], '00000000-0000-4000-8000-000000000000'];
  const asPg = (await queryRows(world.pool, values, parameters)).map((row) => ({ ...row, list: undefined }));
  const rows = await transaction((tx) => queryRows(connectionOf(tx), values, parameters));
  expect(rows.map((row) => ({ ...row, list: undefined }))).toEqual(asPg);
  expect(JSON.parse(rows[0].list)).toEqual([AWKWARD, null]);

  const failed = await transaction(async (tx, run) => {
    await run('set transaction read only');
    await submit(tx, 'read-only', 'a secret');
  }).catch((error) => error);
  expect(failed).toMatchObject({ code: '25006', message: expect.stringMatching(/^cannot execute/) });
  expect(inspect(failed, { depth: 9, showHidden: true })).not.toContain('a secret');

  const late = await submit(finished[0], 'late').catch((error) => error);
  expect(late).toBeInstanceOf(SetupError);
  expect(late.message).toContain('already committed');
  expect(await once.lookup('late')).toBeUndefined();

  const warnings = () => world.logs.filter(({ msg }) => msg.includes('not atomic')).length;
  expect(warnings()).toBe(0);
  await submit(client, 'alone');
  expect(warnings()).toBe(1);
  expect(await once.lookup('alone')).toBeDefined();
  if (name.includes('QueryRunner')) await client.release();
});
