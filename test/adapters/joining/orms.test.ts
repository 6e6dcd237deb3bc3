import { fileURLToPath } from 'node:url';
import { defineApp, defineCommand, defineWorkflow, reject } from 'onceward';
import { startKit } from 'onceward/testing';
import pg from 'pg';
import { z } from 'zod';
import { describe, expect, test, until, untilEqual } from '../../support/index.js';
import { PRISMA_TABLES } from '../../support/prisma/client.js';
import { isUniqueViolation, ORMS } from './orms.js';
import { barrier, openStage, poolOf, undone } from './stage.js';

const NAMES = Object.keys(ORMS);
const succeeded = { status: 'succeeded', attempts: 1 };
const parkedFor = (cause: RegExp) => ({ status: 'parked', failure: expect.stringMatching(cause) });

describe.for(NAMES)('%s', (name) => {
  test("a service's writes commit with the result, and only then", async ({ world }) => {
    const { once, run, runWorkflow, ids } = await openStage(world);
    const service = await ORMS[name](poolOf(world));

    const done = await run(async ({ client }) => {
      await service.add('a', 5);
      await service.transaction((inner) => inner.add('b'));
      const seenInside = (await client.query('select id from accounts')).rowCount;
      return { seenInside, seenOutside: await ids(), balance: await service.balanceOf('a') };
    });
    expect(done).toMatchObject({ ...succeeded, result: { seenInside: 2, seenOutside: [], balance: 5 } });

    const rejected = await run(async () => {
      await service.transaction((inner) => inner.add('rejected 1'));
      await service.add('rejected 2');
      throw reject('NO', 'No.');
    });
    expect(rejected.status).toBe('rejected');

    const retried = await run(async ({ attempt }) => {
      await service.add(`try ${attempt}`);
      if (attempt === 1) throw new Error('Not yet');
    });
    expect(retried).toMatchObject({ status: 'succeeded', attempts: 2 });

    const stepped = await runWorkflow(async ({ step, attempt }) => {
      await step.transaction('kept', async () => void (await service.add('step')));
      await step.transaction('retried', async () => {
        await service.add(`step try ${attempt}`);
        if (attempt === 1) throw new Error('Not yet');
      });
      // A call has no transaction, so there the client is an ordinary one.
      return step.call('call', { request: null, send: async () => service.add('call').then(ids) });
    });
    expect(stepped.result).toContain('call');

    const failing = once.guard({ requestId: 'g', transaction: true }, async () => {
      await service.add('failed guard');
      throw new Error('Not yet');
    });
    await expect(failing).rejects.toThrow('Not yet');
    await once.guard({ requestId: 'g', transaction: true }, () => service.add('guard').then(() => null));

    expect(await ids()).toEqual(['a', 'b', 'call', 'guard', 'step', 'step try 2', 'try 2']);
  });

  test('its transactions and its errors mean what they do on a pool', async ({ world }) => {
    const { run, ids } = await openStage(world);
    const service = await ORMS[name](poolOf(world));
    const scenario = async (at: string) => {
      await service.add(`${at} first`);
      await undone(service, (inner) => inner.add(`${at} rolled back`));
      const caught = await service.add(`${at} first`).then(() => 'no error', isUniqueViolation);
      await service.add(`${at} after the error`);
      const failedInside = await service
        .transaction(async (inner) => {
          await inner.add(`${at} failed`);
          await inner.add(`${at} first`);
        })
        .then(() => 'no error', isUniqueViolation);
      const together = await Promise.allSettled(['x', 'first', 'y'].map((id) => service.add(`${at} ${id}`)));
      await Promise.all([
        undone(service, async (inner) => void (await inner.add(`${at} side 1`)) ?? inner.add(`${at} side 2`)),
        service.transaction(async (inner) => void (await inner.add(`${at} side 3`)) ?? inner.add(`${at} side 4`)),
        service.add(`${at} side 5`),
        undone(service, (inner) => inner.add(`${at} side 6`)),
      ]);
      const setting = `select coalesce(current_setting('app.bypass', true), '') as value`;
      const [during] = await service.transaction(async (inner) => {
        await inner.raw(`select set_config('app.bypass', 'on', true)`);
        await inner.raw(`set local search_path = pg_catalog`);
        return inner.raw(setting);
      });
      await service.raw(`select set_config('app.bypass', 'alone', true)`);
      const [after] = await service.raw(setting);
      // The outer client inside a transaction's callback would have a connection of its own.
      const read = await service.transaction(async () => service.balanceOf(`${at} first`));
      return { caught, failedInside, together: together.map(({ status }) => status), during, after, read };
    };

    const outside = await scenario('out');
    expect(outside).toEqual({
      caught: true,
      failedInside: true,
      together: ['fulfilled', 'rejected', 'fulfilled'],
      during: { value: 'on' },
      after: { value: '' },
      read: 0,
    });
    expect(await run(() => scenario('in'))).toMatchObject({ ...succeeded, result: outside });
    const kept = ['after the error', 'first', 'side 3', 'side 4', 'side 5', 'x', 'y'];
    expect(await ids()).toEqual(['in', 'out'].flatMap((at) => kept.map((id) => `${at} ${id}`)));
    expect(world.logs.filter(({ level }) => level === 'warn')).toEqual([]);
  });

  test('what cannot work is refused with its cause, and inputs stay out of the record', async ({ world }) => {
    const { run, runWorkflow, ids } = await openStage(world);
    const service = await ORMS[name](poolOf(world));

    const strict = () => service.transaction((inner) => inner.add('strict'), 'serializable');
    expect(await run(strict)).toMatchObject(parkedFor(/cannot have the isolation level serializable.*lock the rows/));
    expect(await runWorkflow(() => service.add('body'))).toMatchObject(parkedFor(/body.*into step\.transaction/));

    const ended = barrier(2);
    let late: Promise<unknown> | undefined;
    await run(() => {
      late = ended().then(() => service.add('late'));
    });
    await ended();
    const error = await late.catch((thrown) => thrown);
    expect(`${error} ${error.cause}`).toMatch(/transaction has ended.*Await each query/);

    for (const balance of ['4111-secret', 41_110_000_000_000]) {
      const { status, failure } = await run(() => service.add('4111-id', balance));
      expect([status, failure]).toEqual(['parked', expect.stringMatching(/nteger|Int\b/)]);
      expect(failure + JSON.stringify(world.logs)).not.toMatch(/4111-|41110/);
    }
    expect(await ids()).toEqual([]);
  });

  test('sixty handlers whose reads fall in one tick each see their own transaction', async ({ world }) => {
    await world.ownPostgres();
    const { run, ids } = await openStage(world, { poolSize: 70 });
    const service = await ORMS[name](poolOf(world, { max: 2 }));
    const allWritten = barrier(61);
    const reads = (index: number) =>
      Promise.all([service.balanceOf(`${index}`), service.balanceOf(`${(index + 1) % 60}`)]);
    const allRead = barrier(61);
    const handlers = Array.from({ length: 60 }, (_, index) =>
      run(async () => {
        await service.add(`${index}`, index);
        await allWritten();
        const [own, other] = await reads(index);
        await allRead();
        if (index % 2 === 1) throw reject('ODD', 'Odd.', { own, other });
        return { own, other };
      }),
    );
    await allWritten();
    expect(await reads(0)).toEqual([undefined, undefined]);
    await allRead();

    const seen = (await Promise.all(handlers)).map(({ result, error }) => result ?? error.details);
    expect(seen).toEqual(Array.from({ length: 60 }, (_, own) => ({ own })));
    expect((await ids()).map(Number).sort((a, b) => a - b)).toEqual(Array.from({ length: 30 }, (_, half) => half * 2));
  });
});

test('a killed worker leaves nothing of any ORM, and the next run writes once', async ({ world }) => {
  await world.sql(PRISMA_TABLES);
  const pool = poolOf(world);
  const act = defineCommand({
    name: 'act',
    input: z.null(),
    async handle({ requestId }) {
      const service = await ORMS[requestId](pool);
      await service.add(`${requestId} alone`);
      await service.transaction((inner) => inner.add(`${requestId} nested`));
    },
  });
  const once = await world.connect(defineApp({ name: 'shop', commands: [act] }), { redis: null, leaseMs: 1000 });
  const script = fileURLToPath(new URL('hanging-worker.ts', import.meta.url));
  const worker = world.run(process.execPath, ['--import', import.meta.resolve('tsx'), script]);
  await until(() => worker.lines.filter((line) => line.startsWith('wrote')).length === NAMES.length, {
    timeoutMs: 60_000,
  });
  await worker.kill();
  expect(await world.count('accounts')).toBe(0);

  await once.work();
  await untilEqual(() => world.count(`onceward.finished where status = 'succeeded'`), NAMES.length);
  expect(await world.count('accounts')).toBe(NAMES.length * 2);
});

test('the testing kit stands in for the pool, so that a crash test can seed, crash and count', async ({ world }) => {
  const kit = await startKit();
  world.onClose(() => kit.close());
  // Nothing listens here, so a query that reached the pool would fail.
  const pool = new pg.Pool({ host: world.folder });
  const services = await Promise.all(NAMES.map((name) => ORMS[name](pool)));
  const flow = defineWorkflow({
    name: 'flow',
    input: z.null(),
    handle: ({ step }) =>
      step.transaction('write', async () => {
        for (const [index, service] of services.entries()) {
          await service.add(`seed ${index}`).then(undefined, isUniqueViolation);
          await undone(service, (inner) => inner.add(`undone ${index}`));
          await service.raw(`update accounts set balance = balance + 1 where id = 'seed ${index}'`);
        }
      }),
  });

  const { runs } = await kit.crashTest(
    async ({ open, send }) => {
      const { sql } = await open(defineApp({ name: 'shop', commands: [flow] }));
      await sql(PRISMA_TABLES);
      for (const [index, service] of services.entries())
        await service.transaction((inner) => inner.add(`seed ${index}`));
      expect(await send(flow, null)).toMatchObject({ status: 'succeeded' });
      for (const [index, service] of services.entries()) expect(await service.balanceOf(`seed ${index}`)).toBe(1);
      expect(await sql('select id from accounts')).toHaveLength(services.length);
    },
    { only: 'write' },
  );
  expect(runs.length).toBeGreaterThan(2);
  expect(pool.totalCount).toBe(0);
});
