import { AsyncLocalStorage } from 'node:async_hooks';
import { createTableRelationsHelpers, extractTablesRelationalConfig } from 'drizzle-orm';
import { CasingCache } from 'drizzle-orm/casing';
import { NodePgDatabase, NodePgSession, NodePgTransaction } from 'drizzle-orm/node-postgres';
import { PgDialect, type PgTable } from 'drizzle-orm/pg-core';
import type { ClientBase, QueryResult } from 'pg';
import type { App } from '../../define/app.js';
import type { Database, Transaction } from '../../define/database.js';
import type { ConnectionLimit } from '../../flow/connection-limit.js';
import { SetupError } from '../../request/errors.js';
import type { Logger } from '../../request/log.js';
import { describeError } from '../../request/log.js';
import type { Queryable } from '../postgres/driver.js';
import { asRefusal, Contention } from '../postgres/faults.js';
import type { Postgres } from '../postgres/postgres.js';
import type { Query } from '../postgres/query-forms.js';
import { queryMethod, toConfig } from '../postgres/query-forms.js';
import type { Session } from '../postgres/session.js';
import type { Nested } from '../postgres/statement-queue.js';
import type { UserSessionOptions } from '../postgres/user-session.js';
import { UserSession } from '../postgres/user-session.js';
import { TableLayout } from './table-layout.js';

const DB_TIMEOUT_MS = 60_000;

export interface UserHandle {
  tx: Transaction;
  client: ClientBase;
  session: UserSession;
}

// The transactions on PGlite that the running code is inside. All databases share the storage, because before Node 24
// each storage that was ever used slows every promise of the process.
const embeddedUses = new AsyncLocalStorage<{ database: UserDatabase; open: boolean }[]>();

/** Gives the user's code drizzle and pg, in ways that cannot outlive or end our transactions. */
export class UserDatabase {
  readonly db: Database;
  readonly dialect: PgDialect;
  private readonly casing: CasingCache;
  private readonly layouts = new WeakMap<PgTable, TableLayout>();
  private readonly schema: never;
  private stallReported = false;

  constructor(
    private readonly postgres: Postgres,
    private readonly connections: ConnectionLimit,
    private readonly log: Logger,
    { schema, casing }: App['drizzle'] = {},
  ) {
    this.dialect = new PgDialect({ ...(casing && { casing }) });
    this.casing = new CasingCache(casing);
    const related = schema && extractTablesRelationalConfig(schema, createTableRelationsHelpers);
    this.schema = (related && {
      fullSchema: schema,
      schema: related.tables,
      tableNamesMap: related.tableNamesMap,
    }) as never;
    this.db = this.pooledDatabase();
  }

  layoutOf(table: PgTable): TableLayout {
    const layout = this.layouts.get(table) ?? new TableLayout(table, this.dialect, this.casing);
    this.layouts.set(table, layout);
    return layout;
  }

  /** A drizzle transaction on a connection, with no guards, for SQL that Onceward builds itself. */
  transactionOn(connection: Queryable): Transaction {
    const query = (text: Query, values?: unknown[]): Promise<QueryResult> => connection.query(toConfig(text, values));
    return new NodePgTransaction(this.dialect, this.drizzleSession({ query }), this.schema);
  }

  /** Lets the user's code send SQL to the session. `work` must wait for `session.idle()`, and then the handle stops working. */
  async withHandle<Value>(
    session: Session,
    options: Pick<UserSessionOptions, 'onSavepoint' | 'isShared'>,
    work: (handle: UserHandle) => Promise<Value>,
  ): Promise<Value> {
    const use = { database: this, open: true };
    // Only a transaction with a guard is one of a request's, which can be run again if the short way back fails.
    const alwaysRestore = this.postgres.rolesChangeUnseen || !session.guardsCommit;
    const user = new UserSession(session, {
      ...options,
      alwaysRestore,
      onUnhandled: this.reportUnhandled,
      onStall: this.reportStall,
    });
    const client = Object.create(session.connection.client, {
      query: {
        value: queryMethod(
          (config) => user.query(config),
          (error) => user.fail(error),
        ),
      },
      release: { value: undefined },
    }) as ClientBase;
    const handle = { tx: this.userTransaction(user), client, session: user };
    try {
      const value = await (this.postgres.driver.embedded
        ? embeddedUses.run([use, ...(embeddedUses.getStore() ?? []).filter(({ open }) => open)], work, handle)
        : work(handle));
      user.finish();
      return value;
    } catch (thrown) {
      throw user.abort(thrown);
    } finally {
      use.open = false;
    }
  }

  readonly reportUnhandled = (error: unknown): void => {
    this.log.warn({ error: describeError(error) }, 'work that a handler did not await has failed');
  };

  private readonly reportStall = (): void => {
    if (this.stallReported) return;
    this.stallReported = true;
    this.log.warn(
      { remedy: "Inside a transaction, use that transaction's own client, and do slow work before or after it." },
      'a statement waited for a nested transaction that was idle, and has run inside it',
    );
  };

  /** On PGlite's one session, this call would wait for the very transaction that made it. */
  refuseReentry(): void {
    if (!embeddedUses.getStore()?.some(({ database, open }) => open && database === this)) return;
    throw new SetupError('PGlite has one session, so `once` and `db` cannot be used inside a transaction. Use `tx`.');
  }

  /** drizzle's own nested transactions share their names and their connection, so one could undo another. */
  private userTransaction(user: UserSession, own?: Nested): Transaction {
    const tx = this.transactionOn({ query: (config) => user.query(config, own) });
    tx.transaction = (work) => user.transaction(own, (nested) => work(this.userTransaction(user, nested)));
    return tx;
  }

  private drizzleSession(client: { query: unknown }): never {
    return new NodePgSession(client as never, this.dialect, this.schema) as never;
  }

  private pooledDatabase(): Database {
    const rethrow = (error: unknown): never => {
      throw error instanceof Contention ? error.cause : asRefusal(error);
    };
    const query = async (text: Query, values?: unknown[]): Promise<QueryResult> => {
      this.refuseReentry();
      return this.postgres.queryForUser(toConfig(text, values), DB_TIMEOUT_MS).catch(rethrow);
    };
    const db: Database = new NodePgDatabase(this.dialect, this.drizzleSession({ query }), this.schema);
    // drizzle's own `transaction` leaks or reuses the connection when it fails, and can report a rollback as a commit.
    db.transaction = async (work, config) => {
      this.refuseReentry();
      const run = async ({ tx, session }: UserHandle): ReturnType<typeof work> => {
        if (config) await tx.setTransaction(config);
        const value = await work(tx);
        await session.idle();
        return value;
      };
      const inTransaction = (): ReturnType<typeof work> =>
        this.postgres.transaction({ timeoutMs: DB_TIMEOUT_MS }, async (session) => {
          await session.confirm();
          return this.withHandle(session, {}, run);
        });
      return this.connections.hold('db.transaction', inTransaction).catch(rethrow);
    };
    return db;
  }
}
