import { defer, defineApp, defineCommand, defineWorkflow, notSent, reject } from 'onceward';
import { CrashTestError, type Kit, startKit } from 'onceward/testing';
import { afterAll, beforeAll } from 'vitest';
import { z } from 'zod';
import { expect, test } from '../support/index.js';

let kit: Kit;
beforeAll(async () => {
  kit = await startKit();
});
afterAll(() => kit.close());

const SENT = 'after the call "charge" was sent, before its answer was recorded';
const INTENDED = 'after the intent to make the call "charge" was recorded, before it was sent';
const workflow = (handle, more) => defineWorkflow({ name: 'pay', input: z.null(), handle, ...more });
const appOf = (...commands) => defineApp({ name: 'shop', commands });
const broken = async (run) => {
  const error = await run.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(CrashTestError);
  return error;
};

test('a sound workflow passes at every boundary, each on fresh state', async () => {
  const { runs } = await kit.crashTest(async ({ open, send }) => {
    const charges = new Set();
    const pay = workflow(async ({ step }) => {
      await step.transaction(
        'reserve',
        async ({ client }) => void (await client.query('insert into orders default values')),
      );
      const charge = ({ idempotencyKey }) => charges.add(idempotencyKey).size;
      return step.call('charge', { request: null, send: charge, resendWithinMs: 60_000 });
    });
    const { sql } = await open(appOf(pay));
    await sql('create table orders (id serial)');
    expect(await send(pay, null)).toMatchObject({ status: 'succeeded', result: 1 });
    expect([charges.size, (await sql('select from orders')).length]).toEqual([1, 1]);
  });
  // A second attempt shows that the crash took a claim with it.
  expect(runs.map(({ boundary, record }) => [boundary, record.attempts])).toEqual([
    [undefined, 1],
    ['before the request was accepted', 1],
    ['after the request was accepted, before the caller heard', 1],
    ['before a worker claimed the request', 1],
    ['after a worker claimed the request, before the handler began', 2],
    ['after the step "reserve" ran, before it was committed', 2],
    ['after the step "reserve" was committed', 2],
    ['before the intent to make the call "charge" was recorded', 2],
    [INTENDED, 2],
    [SENT, 2],
    ['after the answer to the call "charge" was recorded', 2],
    ['after the handler ran, before its result was committed', 2],
    ['after the result was committed, before the caller heard', 1],
  ]);
});

test('it catches a handler that calls a provider outside step.call', async () => {
  const scenario = async ({ open, send }) => {
    let charges = 0;
    const pay = defineCommand({ name: 'pay', input: z.null(), handle: () => ++charges });
    await open(appOf(pay));
    await send(pay, null);
    if (charges !== 1) throw new Error(`The card was charged ${charges} times.`);
  };
  expect((await broken(kit.crashTest(scenario))).message).toBe(
    'The invariant broke in 1 of 5 runs.\n' +
      '  A crash after the handler ran, before its result was committed (the request is succeeded):\n' +
      '    The card was charged 2 times.',
  );
});

test('a call that cannot be checked parks in doubt, and the invariant sees that', async () => {
  const seen = {};
  const scenario = async ({ open, send, boundary }) => {
    let charges = 0;
    const pay = workflow(({ step }) => step.call('charge', { request: null, send: () => ++charges }));
    await open(appOf(pay));
    const { status, reason } = await send(pay, null);
    seen[boundary] = [status, reason, charges];
    return status === 'succeeded';
  };
  const { failures, message } = await broken(kit.crashTest(scenario, { only: /sent/ }));
  expect(failures.map(({ boundary }) => boundary)).toEqual([INTENDED, SENT]);
  expect(seen).toMatchObject({ [INTENDED]: ['parked', 'in_doubt', 0], [SENT]: ['parked', 'in_doubt', 1] });
  expect(message).toContain('(the request is parked: in_doubt)');
});

test("a long outage outlasts the provider's key", async () => {
  const pay = workflow(({ step }) => step.call('charge', { request: null, send: () => 1, resendWithinMs: 3_600_000 }));
  const scenario = ({ open, send }) => open(appOf(pay)).then(() => send(pay, null));
  const { runs } = await kit.crashTest(scenario, { only: SENT, downForMs: 7_200_000 });
  expect(runs.map(({ record }) => record.status)).toEqual(['succeeded', 'parked']);
});

test('a crashed process runs no catch or finally before the invariant is checked', async () => {
  const scenario = async ({ open, send }) => {
    let cleanUps = 0;
    const pay = workflow(({ step }) => step.transaction('book', () => 1).finally(() => cleanUps++));
    await open(appOf(pay));
    await send(pay, null);
    expect(cleanUps).toBe(1);
  };
  expect((await kit.crashTest(scenario, { only: '"book"' })).runs).toHaveLength(3);
});

test('retries, deferrals and children have boundaries too, and their hours are skipped', async () => {
  const scenario = async ({ open, send }) => {
    let tries = 0;
    const write = async ({ client }) => void (await client.query('insert into mails default values'));
    const mail = defineCommand({ name: 'mail', input: z.null(), handle: write });
    const handle = async ({ step }) => {
      const charge = () => (++tries === 1 ? Promise.reject(notSent()) : 'paid');
      await step.call('charge', { request: null, send: charge, resendWithinMs: Number.POSITIVE_INFINITY });
      if (++tries === 3) throw defer({ afterMs: 86_400_000 });
      await step.transaction('thank', ({ submit }) => submit('mail', mail, null));
      throw reject('NO', 'No.');
    };
    const pay = workflow(handle, { retry: { baseMs: 3_600_000, maxMs: 3_600_000 }, requireToken: true });
    const { sql } = await open(appOf(pay, mail));
    await sql('create table mails (id serial)');
    expect(await send(pay, null)).toMatchObject({ status: 'rejected' });
    expect(await sql('select from mails')).toHaveLength(1);
  };
  const only = /before the request was accepted|before that|"mail", after the handler|its rejection|repeat.*, before/;
  const { runs } = await kit.crashTest(scenario, { only });
  expect(runs.map(({ boundary }) => boundary).sort()).toEqual([
    'after an attempt failed, before that was recorded',
    'after the call "charge" failed unsent, before that was recorded',
    'after the handler ran, before its rejection was committed',
    'after the intent to repeat the call "charge" was recorded, before it was sent',
    'after the request was put off, before that was recorded',
    'before the request was accepted',
    'in "mail", after the handler ran, before its result was committed',
    undefined,
  ]);
});

test('a run that never comes to its boundary fails, even if the scenario catches that', async () => {
  const scenario = async ({ open, send, boundary }) => {
    const pay = workflow(({ step }) => step.transaction(boundary ? 'other' : 'first', () => 1));
    await open(appOf(pay));
    await send(pay, null).catch(() => undefined);
  };
  expect((await broken(kit.crashTest(scenario, { only: '"first" ran' }))).message).toContain('never came to');
});

test('a scenario that could prove nothing is refused', async () => {
  const pay = workflow(() => 1);
  const sending =
    (input, verdict) =>
    async ({ open, send }) => {
      await open(appOf(pay));
      await send(pay, input);
      return verdict;
    };
  await expect(kit.crashTest(() => undefined)).rejects.toThrow('must call send');
  await expect(kit.crashTest(({ send }) => send(pay, null))).rejects.toThrow('Call open');
  await expect(kit.crashTest(sending('wrong'))).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  await expect(kit.crashTest(sending(null), { only: 'typo' })).rejects.toThrow(/No boundary matches.*accepted/s);
  await expect(kit.crashTest(sending(null, false))).rejects.toThrow('With duplicates and no crash');
});
