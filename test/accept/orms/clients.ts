import { PrismaPg } from '@prisma/adapter-pg';
import knex from 'knex';
import { CamelCasePlugin, Kysely, ParseJSONResultsPlugin, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import type { World } from '../../support/index.js';
import { prismaClientClass } from '../../support/prisma/client.js';

export interface Orm {
  /** The client outside any transaction. */
  client: unknown;
  /** Commits if `work` returns, and rolls back if it throws. `run` sends SQL by the ORM's own means. */
  transaction(work: (tx, run: (text: string) => Promise<unknown>) => Promise<unknown>): Promise<unknown>;
}

// Many apps read a bigint as a number, which would round the number of a line.
const types = { getTypeParser: (type) => (type === 20 ? Number : pg.types.getTypeParser(type)) };

async function byHand(work, commit, rollBack) {
  try {
    const value = await work();
    await commit();
    return value;
  } catch (error) {
    await rollBack();
    throw error;
  }
}

function prisma(world: World, extend = (client) => client): Orm {
  const client = extend(new (prismaClientClass())({ adapter: new PrismaPg({ connectionString: world.databaseUrl }) }));
  world.onClose(() => client.$disconnect());
  return {
    client,
    transaction: (work) =>
      client.$transaction((tx) => work(tx, (text) => tx.$executeRawUnsafe(text)), { timeout: 60_000 }),
  };
}

function kysely(world: World) {
  const client = new Kysely({
    dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: world.databaseUrl, types }) }),
    plugins: [new CamelCasePlugin(), new ParseJSONResultsPlugin()],
  });
  world.onClose(() => client.destroy());
  return client;
}

async function typeOrm(world: World) {
  const source = await new DataSource({ type: 'postgres', url: world.databaseUrl, extra: { types } }).initialize();
  world.onClose(() => source.destroy());
  return source;
}

export const ORMS: Record<string, (world: World) => Orm | Promise<Orm>> = {
  Prisma: (world) => prisma(world),
  'Prisma, extended': (world) =>
    prisma(world, (client) => client.$extends({ query: { $allOperations: ({ args, query }) => query(args) } })),
  Kysely(world) {
    const client = kysely(world);
    return {
      client,
      transaction: (work) => client.transaction().execute((tx) => work(tx, (text) => sql.raw(text).execute(tx))),
    };
  },
  'Kysely, controlled'(world) {
    const client = kysely(world);
    const transaction = async (work) => {
      const tx = await client.startTransaction().execute();
      const run = (text) => sql.raw(text).execute(tx);
      return byHand(
        () => work(tx, run),
        () => tx.commit().execute(),
        () => tx.rollback().execute(),
      );
    };
    return { client, transaction };
  },
  async 'TypeORM, an EntityManager'(world) {
    const source = await typeOrm(world);
    return {
      client: source.manager,
      transaction: (work) => source.transaction((tx) => work(tx, (text) => tx.query(text))),
    };
  },
  async 'TypeORM, a QueryRunner'(world) {
    const source = await typeOrm(world);
    const transaction = async (work) => {
      const tx = source.createQueryRunner();
      await tx.startTransaction();
      const run = (text) => tx.query(text);
      return byHand(
        () => work(tx, run),
        () => tx.commitTransaction(),
        () => tx.rollbackTransaction(),
      ).finally(() => tx.release());
    };
    return { client: source.createQueryRunner(), transaction };
  },
  Knex(world) {
    const client = knex({ client: 'pg', connection: { connectionString: world.databaseUrl, types } });
    world.onClose(() => client.destroy());
    return { client, transaction: (work) => client.transaction((tx) => work(tx, (text) => tx.raw(text))) };
  },
  Sequelize(world) {
    const client = new Sequelize(world.databaseUrl, { logging: false, query: { nest: true } });
    world.onClose(() => client.close());
    return {
      client,
      transaction: (work) => client.transaction((tx) => work(tx, (text) => client.query(text, { transaction: tx }))),
    };
  },
};
