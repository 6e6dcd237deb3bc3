import { createRequire } from 'node:module';
import { sql as drizzleSql, eq } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { Kysely, sql as kyselySql, PostgresDialect } from 'kysely';
import { joinDriver, joinPool } from 'onceward/pg';
import { joinPrisma } from 'onceward/prisma';
import type pg from 'pg';
import { prismaClientClass } from '../../support/prisma/client.js';

const require = createRequire(import.meta.url);

/** A data layer that knows nothing of Onceward. Each one is made as its page of the manual says. */
export interface Service {
  /** Adds an account. */
  add(id: string, balance?: number): PromiseLike<unknown>;
  balanceOf(id: string): PromiseLike<number | undefined>;
  raw(text: string): PromiseLike<Record<string, unknown>[]>;
  transaction<Value>(work: (inner: Service) => Promise<Value>, isolation?: 'serializable'): PromiseLike<Value>;
}

const overKysely = (db): Service => ({
  add: (id, balance = 0) => db.insertInto('accounts').values({ id, balance }).execute(),
  balanceOf: async (id) =>
    (await db.selectFrom('accounts').selectAll().where('id', '=', id).executeTakeFirst())?.balance,
  raw: async (text) => (await kyselySql.raw(text).execute(db)).rows,
  transaction: (work, isolation) =>
    (isolation ? db.transaction().setIsolationLevel(isolation) : db.transaction()).execute((trx) =>
      work(overKysely(trx)),
    ),
});

export const overPrisma = (db): Service => ({
  add: (id, balance = 0) => db.account.create({ data: { id, balance } }),
  balanceOf: async (id) => (await db.account.findUnique({ where: { id } }))?.balance,
  raw: (text) => db.$queryRawUnsafe(text),
  transaction: (work, isolation) =>
    db.$transaction((tx) => work(overPrisma(tx)), {
      maxWait: 20_000,
      timeout: 20_000,
      isolationLevel: isolation && 'Serializable',
    }),
});

const overTypeorm = (manager): Service => ({
  add: (id, balance = 0) => manager.insert('Account', { id, balance }),
  balanceOf: async (id) => (await manager.findOneBy('Account', { id }))?.balance,
  raw: (text) => manager.query(text),
  transaction: (work, isolation) =>
    manager.transaction(...(isolation ? ['SERIALIZABLE'] : []), (inner) => work(overTypeorm(inner))),
});

const overKnex = (db): Service => ({
  add: (id, balance = 0) => db('accounts').insert({ id, balance }),
  balanceOf: async (id) => (await db('accounts').where({ id }).first())?.balance,
  raw: async (text) => (await db.raw(text)).rows,
  transaction: (work, isolationLevel) => db.transaction((trx) => work(overKnex(trx)), { isolationLevel }),
});

const accounts = pgTable('accounts', { id: text().primaryKey(), balance: integer().notNull() });

const overDrizzle = (db): Service => ({
  add: (id, balance = 0) => db.insert(accounts).values({ id, balance }),
  balanceOf: async (id) => (await db.select().from(accounts).where(eq(accounts.id, id)))[0]?.balance,
  raw: async (text) => (await db.execute(drizzleSql.raw(text))).rows,
  transaction: (work, isolationLevel) =>
    db.transaction((tx) => work(overDrizzle(tx)), isolationLevel && { isolationLevel }),
});

export const joinedPrisma = (pool: pg.Pool) => joinPrisma(pool, (adapter) => new (prismaClientClass())({ adapter }));

export const ORMS: Record<string, (pool: pg.Pool) => Promise<Service>> = {
  Kysely: async (pool) => overKysely(new Kysely({ dialect: new PostgresDialect({ pool: joinPool(pool) }) })),
  Prisma: async (pool) => overPrisma(joinedPrisma(pool)),
  async TypeORM(pool) {
    const { DataSource, EntitySchema } = require('typeorm');
    const columns = { id: { type: 'text', primary: true }, balance: { type: 'int' } };
    const entities = [new EntitySchema({ name: 'Account', tableName: 'accounts', columns })];
    const source = await new DataSource({ type: 'postgres', driver: joinDriver(pool), entities }).initialize();
    return overTypeorm(source.manager);
  },
  Knex: async (pool) => overKnex(require('knex')({ client: 'pg', connectionPool: joinPool(pool), log: { warn() {} } })),
  drizzle: async (pool) => overDrizzle(drizzle(joinPool(pool))),
};

export function isUniqueViolation(error): boolean {
  return [error.code, error.cause?.code].some((code) => code === '23505' || code === 'P2002');
}
