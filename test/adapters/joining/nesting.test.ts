import { sql } from 'drizzle-orm';
import { reject } from 'onceward';
import { joinPool, unjoined } from 'onceward/pg';
import { joinPrisma } from 'onceward/prisma';
import { expect, test, until } from '../../support/index.js';
import { prismaClientClass } from '../../support/prisma/client.js';
import { joinedPrisma, ORMS, overPrisma } from './orms.js';
import { barrier, openStage, poolOf, undone } from './stage.js';

const succeeded = { status: 'succeeded', attempts: 1 };
const parkedFor = (cause: RegExp) => ({ status: 'parked', failure: expect.stringMatching(cause) });
const add = (tx, id: string) => tx.execute(sql`insert into accounts values (${id}, 0)`);
const stalls = (world) => world.logs.filter(({ msg }) => msg.includes('nested transaction that was idle'));

test("the context's own nested transactions do not undo each other's writes, events or children", async ({ world }) => {
  const { run, act, ids, events } = await openStage(world);
  const service = await ORMS.Kysely(poolOf(world));
  const record = await run(async ({ tx, emit, submit }) => {
    const work = (id: string) => async (inner) => {
      await add(inner, id);
      emit(id, null);
      await service.add(`${id} joined`);
      await submit(id, act, null, { requestId: id, runAt: new Date(Date.now() + 1e7) });
    };
    const begun = barrier(2);
    await Promise.all([
      undone(tx, (inner) => begun().then(() => work('undone')(inner))),
      tx.transaction(
        async (inner) => void (await Promise.all([undone(inner, work('deep')), inner.transaction(work('kept'))])),
      ),
      begun().then(() => void emit('beside', null) ?? add(tx, 'beside')),
    ]);
  });
  expect(record).toMatchObject(succeeded);
  expect(await ids()).toEqual(['beside', 'kept', 'kept joined']);
  expect(await events()).toEqual(['beside', 'kept']);
  expect(await world.sql('select request_id from onceward.pending')).toEqual([{ request_id: 'kept' }]);
  expect(stalls(world)).toEqual([]);
});

test('a write by the outer client inside a transaction commits with it, and is never lost unseen', async ({
  world,
}) => {
  const { run, ids, events } = await openStage(world);
  const pool = poolOf(world);
  const [prisma, kysely] = [await ORMS.Prisma(pool), await ORMS.Kysely(pool)];
  await world.sql(
    `create function open_account(id text) returns int language sql as 'insert into accounts values (id, 0) returning 1'`,
  );

  // Prisma's callback is known, so nothing waits.
  expect(await run(() => prisma.transaction(() => prisma.add('prisma')))).toMatchObject(succeeded);
  expect(await run(({ tx, emit }) => undone(prisma, () => void emit('a', null) ?? add(tx, 'own')))).toMatchObject(
    succeeded,
  );
  expect(stalls(world)).toEqual([]);

  const lost = parkedFor(/may have undone (writes.*own client|events.*Emit)/);
  expect(
    await Promise.all([
      run(() => kysely.transaction(() => kysely.transaction((inner) => inner.add('kysely').then(() => null)))),
      run(() => undone(prisma, () => prisma.add('audit 1'))),
      run(() => undone(kysely, () => kysely.add('audit 2'))),
      run(() => undone(kysely, () => kysely.raw(`select open_account('audit 3')`))),
      run(({ emit }) => Promise.all([undone(kysely, () => emit('c', null)), undone(kysely, () => emit('d', null))])),
      run(() => prisma.transaction(() => prisma.add('audit 4').then(() => Promise.reject(reject('NO', 'No.'))))),
    ]),
  ).toMatchObject([succeeded, lost, lost, lost, lost, { status: 'rejected' }]);
  expect([await ids(), await events(), stalls(world).length]).toEqual([['kysely', 'prisma'], [], 1]);
});

test("a nested transaction's callback may return a query that begins only when it is awaited", async ({ world }) => {
  const { run, ids } = await openStage(world);
  const prisma = await ORMS.Prisma(poolOf(world));
  const record = await run(async ({ tx }) => {
    await add(tx, 'a');
    await tx.transaction(() => add(tx, 'a')).catch(() => undefined);
    await tx.transaction(() => prisma.add('b'));
  });
  expect([record, await ids(), stalls(world)]).toMatchObject([succeeded, ['a', 'b'], []]);
});

test('an event that is emitted beside a transaction is never lost unseen', async ({ world }) => {
  const { run, events } = await openStage(world);
  const knex = await ORMS.Knex(poolOf(world));
  const beside = await run(({ emit }) => {
    const begun = barrier(2);
    return Promise.all([
      undone(knex, (inner) => begun().then(() => inner.add('a'))),
      begun().then(() => emit('beside', null)),
    ]);
  });
  expect(beside).toMatchObject(parkedFor(/may have undone events.*Emit/));
  const before = await run(({ emit }) =>
    knex.transaction(async (inner) => {
      emit('earlier', null);
      await undone(inner, (deep) => deep.add('b'));
    }),
  );
  expect([before, await events()]).toMatchObject([succeeded, ['earlier']]);
});

test("a guard's writes outlast the handler around it, as its record does", async ({ world }) => {
  const { run, once, ids } = await openStage(world);
  const service = await ORMS.Kysely(poolOf(world));
  const record = await run(async ({ attempt }) => {
    await once.guard({ requestId: 'plain' }, () => service.add('plain').then(() => null));
    await once.guard({ requestId: 'own', transaction: true }, () => service.add('own').then(() => null));
    if (attempt === 1) throw new Error('Not yet');
  });
  expect([record, await ids()]).toMatchObject([{ status: 'succeeded', attempts: 2 }, ['own', 'plain']]);
});

test("a connection that one handler has taken does not take another's writes", async ({ world }) => {
  const { run, ids } = await openStage(world);
  const pool = joinPool(poolOf(world));
  const { result } = await run(async () => {
    const kept = await pool.connect();
    return run(() => kept.query(`insert into accounts values ('a', 0)`)).finally(kept.release);
  });
  expect([result, await ids()]).toMatchObject([parkedFor(/taken in another handler/), []]);
});

test('a transaction that is left open, read-only or aborted ends as it would on a pool', async ({ world }) => {
  const { run, ids } = await openStage(world);
  const pool = joinPool(poolOf(world));
  const ADD = (id: string) => `insert into accounts values ('${id}', 0)`;
  const session = async (...texts: string[]) => {
    const client = await pool.connect();
    const answers = await Promise.all(
      texts.map((text) =>
        client.query(text).then(
          ({ command }) => command,
          ({ code }) => code,
        ),
      ),
    );
    client.release();
    return answers.join(' ');
  };
  const { result } = await run(async () => [
    await session('begin read only', ADD('read-only'), 'select', 'commit', ADD('a')),
    await session('start transaction read only', 'select', 'end', ADD('b'), 'rollback', 'set transaction read only'),
    await session('begin', ADD('c'), 'savepoint s', ADD('c'), 'rollback to s', 'commit'),
    await session('begin', ADD('left open')),
    await session(ADD('d')),
  ]);
  expect(result).toEqual([
    'BEGIN 25006 25P02 ROLLBACK INSERT',
    'BEGIN SELECT COMMIT INSERT ROLLBACK SET',
    'BEGIN INSERT SAVEPOINT 23505 ROLLBACK COMMIT',
    'BEGIN INSERT',
    'INSERT',
  ]);

  const forgotten = await run(async () => {
    const client = await pool.connect();
    await client.query('begin');
    await client.query(ADD('half'));
  });
  expect(forgotten).toMatchObject(parkedFor(/still open. Await each transaction/));
  expect(await run(() => pool.query(`${ADD('early')}; commit`).catch(() => null))).toMatchObject(
    parkedFor(/COMMIT is refused/),
  );
  expect(await ids()).toEqual(['a', 'b', 'c', 'd']);
});

test('a deadlock between the services of two handlers uses no attempt', async ({ world }) => {
  const { run } = await openStage(world);
  const service = await ORMS.Prisma(poolOf(world));
  await world.sql(`insert into accounts values ('a', 0), ('b', 0)`);
  const bothLocked = barrier(2);
  const credit = (id: string) => service.raw(`update accounts set balance = balance + 1 where id = '${id}'`);
  const both = (first: string, second: string) =>
    run(async ({ client }) => {
      await client.query(`set local deadlock_timeout = 50`);
      await credit(first);
      await bothLocked();
      await credit(second);
    });
  expect(await Promise.all([both('a', 'b'), both('b', 'a')])).toMatchObject([succeeded, succeeded]);
  expect(await world.sql('select balance from accounts')).toEqual([{ balance: 2 }, { balance: 2 }]);
});

test("Prisma's batches, extensions, subclasses and nested writes stay in their own handler", async ({ world }) => {
  const { run, ids } = await openStage(world);
  class PrismaService extends prismaClientClass() {
    isSubclass() {
      return true;
    }
  }
  const base = joinPrisma(poolOf(world), (adapter) => new PrismaService({ adapter }));
  expect(base.isSubclass()).toBe(true);
  const prisma = base.$extends({ query: { $allOperations: async ({ args, query }) => (await null) ?? query(args) } });
  const { account } = prisma;
  const together = barrier(5);
  const work = async (id: string) => {
    await together();
    await prisma.$transaction([account.create({ data: { id, balance: 0, entries: { create: { id } } } })]);
    const half = { id: `${id} half`, balance: 0, entries: { create: { id } } };
    const code = await account.create({ data: half }).catch((error) => error.code);
    await prisma.$transaction((tx) => undone(overPrisma(tx), (inner) => inner.add(`${id} deep`)));
    return { code, entries: (await account.findUnique({ where: { id } }).entries()).length };
  };
  const rejecting = (id: string) => run(() => work(id).then(() => Promise.reject(reject('NO', 'No.'))));
  const [, second, , fourth, outside] = await Promise.all([
    rejecting('1'),
    run(() => work('2')),
    rejecting('3'),
    run(() => work('4')),
    work('outside'),
  ]);
  expect([second.result, fourth.result, outside]).toEqual(Array(3).fill({ code: 'P2002', entries: 1 }));
  expect(await ids()).toEqual(['2', '4', 'outside']);
});

test('a Prisma query that nobody awaits commits with its handler, or fails without ending the process', async ({
  world,
}) => {
  const { run, ids } = await openStage(world);
  const prisma = joinedPrisma(poolOf(world));
  const create = (id: string) => prisma.account.create({ data: { id, balance: 0 } });
  await create('warm');
  const ended = barrier(2);
  await run(async () => {
    await unjoined(() => create('unjoined'));
    void create('floating').then(String);
    void ended().then(() => create('late'));
  });
  await ended();
  await until(() => world.logs.some(({ msg }) => msg === 'work that a handler did not await has failed'));
  expect(await ids()).toEqual(['floating', 'unjoined', 'warm']);
});
