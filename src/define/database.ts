import type { ExtractTablesWithRelations } from 'drizzle-orm';
import type { NodePgDatabase, NodePgTransaction } from 'drizzle-orm/node-postgres';
import type { ClientBase } from 'pg';

/** Add a `schema` member by declaration merging to type `tx.query` and `db.query`. */
// biome-ignore lint/suspicious/noEmptyInterface: users extend it
export interface Register {}

type Schema = Register extends { schema: infer Tables extends Record<string, unknown> }
  ? Tables
  : Record<string, never>;

/** A drizzle database on the connection pool. */
export type Database = NodePgDatabase<Schema>;

/** The drizzle transaction that also stores the request's result. */
export type Transaction = NodePgTransaction<Schema, ExtractTablesWithRelations<Schema>>;

/** A transaction that the caller has open, or a pg client after BEGIN. The ORMs are described by shape, and none need be installed. */
export type OuterTransaction =
  | ClientBase
  // drizzle
  | { rollback(): never }
  // Prisma
  | { $queryRawUnsafe(query: string, ...values: never[]): PromiseLike<unknown> }
  // Kysely
  | { readonly isTransaction: true; executeQuery(query: never): Promise<unknown> }
  // TypeORM's EntityManager
  | {
      readonly queryRunner?: { readonly isTransactionActive: boolean } | undefined;
      getRepository(target: never): unknown;
    }
  // TypeORM's QueryRunner
  | { readonly isTransactionActive: boolean; query(query: string): Promise<unknown> }
  // Knex
  | { isCompleted(): boolean; raw(sql: string): unknown }
  // Sequelize
  | { afterCommit(callback: () => void): void; rollback(): Promise<void> };
