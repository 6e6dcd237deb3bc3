import type { OuterTransaction } from '../../define/database.js';
import { SetupError } from '../../request/errors.js';
import type { Queryable } from '../postgres/driver.js';
import { asKnex } from './knex.js';
import { asKysely } from './kysely.js';
import type { OrmClient } from './orm-client.js';
import { asPrisma } from './prisma.js';
import { asSequelize } from './sequelize.js';
import { textQueries } from './text-queries.js';
import { asTypeOrm } from './typeorm.js';

/** The connection under a caller's transaction. */
export function connectionOf(tx: OuterTransaction): Queryable {
  // The ORMs come first, since TypeORM and Sequelize have a `query` that is not pg's.
  const orm = ormOf(tx);
  if (orm) return textQueries(orm);
  const { query, session } = tx as { query?: unknown; session?: { client?: { query?: unknown } } };
  if (typeof query === 'function') return tx as Queryable;
  if (typeof session?.client?.query === 'function') return session.client as Queryable;
  throw new SetupError(
    '`tx` must be a pg client, or a transaction of drizzle-orm/node-postgres, Prisma, Kysely, TypeORM, Knex or Sequelize.',
  );
}

/** Whether `tx` itself shows that it is a transaction. If it does not, only Postgres can tell. */
export function isKnownTransaction(tx: OuterTransaction): boolean {
  return ormOf(tx)?.isTransaction ?? 'rollback' in tx;
}

/** An ORM is known by its methods, so that none has to be installed. */
function ormOf(tx: object): OrmClient | undefined {
  return asPrisma(tx) ?? asKysely(tx) ?? asTypeOrm(tx) ?? asKnex(tx) ?? asSequelize(tx);
}
