import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import { joinDriver, joinPool, unjoined } from 'onceward/pg';
import { joinPrisma } from 'onceward/prisma';
import { expect, test } from '../../support/index.js';
import { prismaClientClass } from '../../support/prisma/client.js';
import { ORMS } from './orms.js';
import { openStage, poolOf } from './stage.js';

const require = createRequire(import.meta.url);
const ADD = 'insert into accounts values ($1, 0)';
const parkedFor = (cause: RegExp) => ({ status: 'parked', failure: expect.stringMatching(cause) });

test('a pool whose statements would mean something else in the transaction is refused', async ({ world }) => {
  const { run, ids } = await openStage(world);
  const elsewhere = Object.assign(new URL(world.databaseUrl), { pathname: '/postgres' }).href;
  for (const [config, cause] of [
    [{ connectionString: elsewhere }, /another database \(postgres, not .*same pool/],
    [{ options: '-c search_path=tenant' }, /search_path is tenant.*onTransaction/],
    [{ options: '-c TimeZone=Asia/Tokyo' }, /TimeZone is Asia\/Tokyo/],
    [{ options: '-c default_transaction_read_only=on' }, /read_only is on/],
    [{ options: '-c default_transaction_isolation=serializable' }, /isolation level is serializable/],
    [{ onConnect: (client) => client.query('set role pg_monitor') }, /role is pg_monitor/],
  ] as const) {
    const pool = joinPool(poolOf(world, config));
    expect(await run(() => pool.query(ADD, ['a']))).toMatchObject(parkedFor(cause));
  }
  expect(await ids()).toEqual([]);
});

test('a database of the same name on another server is refused, and a restart is no other server', async ({
  world,
}) => {
  const other = joinPool(poolOf(world, { connectionString: new URL('/postgres', world.databaseUrl).href }));
  const postgres = await world.ownPostgres();
  const { run, ids } = await openStage(world);
  expect(await run(() => other.query('select'))).toMatchObject(parkedFor(/of another server/));

  const own = joinPool(poolOf(world, { options: '-c search_path=public' }));
  const add = (id: string) =>
    run(
      async ({ client }) =>
        void (await client.query('set local search_path = public')) ?? void (await own.query(ADD, [id])),
    );
  expect(await add('before')).toMatchObject({ status: 'succeeded', attempts: 1 });
  await postgres.stop();
  await postgres.start();
  expect(await add('after')).toMatchObject({ status: 'succeeded', attempts: 1 });
  expect(await ids()).toEqual(['after', 'before']);
});

test('a client with a lesser role never gains rights or escapes row-level security', async ({ world }) => {
  const { run } = await openStage(world);
  const role = `service_${randomUUID().slice(0, 8)}`;
  await world.sql(`create role ${role} login password 'x'; grant select on accounts to ${role};
    insert into accounts values ('mine', 1), ('theirs', 2); alter table accounts enable row level security;
    create policy own on accounts using (id = 'mine')`);
  const connectionString = Object.assign(new URL(world.databaseUrl), { username: role, password: 'x' }).href;
  const pool = joinPool(poolOf(world, { connectionString }));
  const read = async () => (await pool.query('select id from accounts')).rows;
  expect(await run(read)).toMatchObject(parkedFor(new RegExp(`role is ${role}`)));

  const { result } = await run(async ({ client }) => {
    await client.query(`set local role ${role}`);
    const escapes = ['reset role', 'set local role none', 'reset all', `select set_config('role', 'none', true)`];
    const refusals = await Promise.all(escapes.map((text) => pool.query(text).then(String, String)));
    return { refusals, denied: await pool.query(ADD, ['a']).catch(({ code }) => code), rows: await read() };
  });
  expect(result).toEqual({
    refusals: Array(4).fill(expect.stringContaining('may not change its role')),
    denied: '42501',
    rows: [{ id: 'mine' }],
  });
});

test('Onceward may share a small joined pool, from either build', async ({ world }) => {
  const plain = poolOf(world, { max: 3, types: { getTypeParser: require('pg').types.getTypeParser } });
  const pool = require('onceward/pg').joinPool(plain).on('error', String);
  const { run, once, ids } = await openStage(world, { database: pool });
  const records = await Promise.all(
    Array.from({ length: 8 }, (_, index) =>
      run(async ({ attempt }) => {
        await pool.query(ADD, [`${index}`]);
        await once.lookup('any');
        if (attempt === 1) throw new Error('Not yet');
      }),
    ),
  );
  expect(records).toMatchObject(Array(8).fill({ status: 'succeeded', attempts: 2 }));
  expect(await ids()).toHaveLength(8);
});

test("callbacks, the pool's type parsers and `unjoined` work, and a connection from outside is refused", async ({
  world,
}) => {
  const { run, ids } = await openStage(world);
  const pool = joinPool(poolOf(world, { types: { getTypeParser: () => (text) => `<${text}>` } }));
  const outside = await pool.connect();
  world.onClose(() => outside.release());
  const withCallbacks = (id: string) =>
    new Promise((resolve) => {
      pool.connect((_, client, done) =>
        client.query('select 1 as one', (_error, { rows }) => {
          done();
          pool.query(ADD, [id], () => resolve(rows));
        }),
      );
    });

  const retried = await run(async ({ attempt }) => {
    await unjoined(() => withCallbacks(`audit ${attempt}`));
    const rows = await withCallbacks(`joined ${attempt}`);
    if (attempt === 1) throw new Error('Not yet');
    return rows;
  });
  expect(retried.result).toEqual([{ one: '<1>' }]);
  // This reuses a socket that was opened inside a handler.
  await withCallbacks('outside');
  expect(await run(() => outside.query(ADD, ['apart']))).toMatchObject(
    parkedFor(/outside the handler.*Take one inside/),
  );
  expect(await ids()).toEqual(['audit 1', 'audit 2', 'joined 2', 'outside']);
});

test('a way of joining that cannot be safe is refused when the client is made or first used', async ({ world }) => {
  const pool = poolOf(world);
  const PrismaClient = prismaClientClass();
  const { Sequelize } = require('sequelize');
  const sequelize = async () => new Sequelize({ dialect: 'postgres', dialectModule: joinDriver(pool) }).authenticate();
  await expect(sequelize()).rejects.toThrow(/Sequelize cannot be joined.*`client`/);
  await expect(new PrismaClient({ adapter: new PrismaPg(joinPool(pool)) }).$queryRaw`select`).rejects.toThrow(
    /joinPrisma/,
  );
  expect(() => joinPrisma(pool, () => new PrismaClient({ adapter: new PrismaPg(pool) }))).toThrow(/give its adapter/);
  expect(() => joinPrisma(pool, () => ({}))).toThrow(/must return a PrismaClient/);
  expect(() => joinPool(world.databaseUrl)).toThrow(/Only a pg Pool/);
});

test("Prisma joins with a pool from another copy of pg than its adapter's", async ({ world }) => {
  const { run, ids } = await openStage(world);
  const service = await ORMS.Prisma(new Proxy(poolOf(world), { getPrototypeOf: () => Object.prototype }));
  await run(({ attempt }) =>
    service.add(`try ${attempt}`).then(() => attempt > 1 || Promise.reject(new Error('Not yet'))),
  );
  expect(await ids()).toEqual(['try 2']);
});
