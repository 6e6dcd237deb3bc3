import { defineApp, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { expect, test, until, type World } from '../support/index.js';
import { LONG_LEASE_MS, waitMs } from './stage.js';

/** What a failover to a standby that was behind leaves: no requests, and numbers that are given out again. */
const REWIND = `
  delete from onceward.steps; delete from onceward.history; delete from onceward.pending;
  delete from onceward.finished; delete from onceward.keys; alter sequence onceward.arrival restart`;

/** One worker, in the middle of the calls of a forgotten request and of the one that now has its number. */
async function rewindDuringCall(world: World) {
  const calls: { requestId: string; key: string; signal: AbortSignal }[] = [];
  let answer = () => {};
  const answered = new Promise<void>((resolve) => {
    answer = resolve;
  });
  const charge = defineWorkflow({
    name: 'charge',
    input: z.null(),
    retry: { attempts: 1 },
    timeoutMs: 80_000,
    handle: ({ step, requestId }) =>
      step.call('charge', {
        request: null,
        timeoutMs: 80_000,
        send({ idempotencyKey, signal }) {
          calls.push({ requestId, key: idempotencyKey, signal });
          return answered.then(() => `charge of ${requestId}`);
        },
      }),
  });
  const once = await world.connect(defineApp({ name: 'charges', commands: [charge] }), { leaseMs: LONG_LEASE_MS });
  world.onClose(answer);
  await once.work();
  const submit = (requestId: string, wait = 0) => once.submit(charge, null, { requestId, waitMs: wait });
  const start = async (requestId: string) => {
    await submit(requestId);
    await until(() => calls.some((call) => call.requestId === requestId));
    return world.sql('select seq from onceward.pending');
  };
  const number = await start('forgotten');
  await world.sql(REWIND);
  expect(await start('heir')).toEqual(number);
  return { calls, answer, submit };
}

test("after a rewind, a forgotten request's answer does not reach the heir to its number", async ({ world }) => {
  const { calls, answer, submit } = await rewindDuringCall(world);
  answer();
  expect(await submit('heir', waitMs)).toMatchObject({ status: 'succeeded', result: 'charge of heir', attempts: 1 });

  // Sent again, it has another number and the same key, so a provider can tell.
  expect(await submit('forgotten', waitMs)).toMatchObject({ result: 'charge of forgotten' });
  const [first, heir, again] = calls.map(({ key }) => key);
  expect([calls.length, again === first, heir === first]).toEqual([3, true, false]);
});

test("after a rewind, the heir's lease does not keep a forgotten request running", async ({ world }) => {
  const { calls } = await rewindDuringCall(world);
  await until(() => calls[0].signal.aborted);
  expect(calls[1].signal.aborted).toBe(false);
});
