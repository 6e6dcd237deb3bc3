import { OuterTransactionCheck } from '../accept/outer-transaction.js';
import type { UserDatabase } from '../adapters/drizzle/user-database.js';
import { connectionOf } from '../adapters/orms/connection.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import { refuseUnencodable } from '../adapters/postgres/encoding.js';
import { asRefusal } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import { checkSchema } from '../adapters/postgres/schema.js';
import { OpenCalls } from '../flow/open-calls.js';
import type { WhenReady } from '../operate/admin.js';
import { OncewardError } from '../request/errors.js';
import type { Logger } from '../request/log.js';
import { databaseSchema } from './database-schema.js';

/** What every call on a connection passes: the check of the schema, and the count by which closing waits for it. */
export class Calls {
  private readonly open = new OpenCalls();
  private readonly outerTransactions: OuterTransactionCheck;
  private installation: string | undefined;
  private checking: Promise<string> | undefined;
  private isClosed = false;

  constructor(
    private readonly postgres: Postgres,
    private readonly userDatabase: UserDatabase,
    log: Logger,
  ) {
    this.outerTransactions = new OuterTransactionCheck(log);
  }

  get closed(): boolean {
    return this.isClosed;
  }

  /** Runs `work` once the schema is known to fit. With `tx`, it uses no connection but the caller's own. */
  readonly whenReady: WhenReady = async (work, tx) => {
    const outer = tx && connectionOf(tx);
    const value = await this.run(() => this.ready(outer).then(work), outer !== undefined);
    if (tx) await this.outerTransactions.warnUnlessOpen(tx);
    return value;
  };

  /**
   * Like `whenReady`, and refuses text that the database's encoding lacks. It is not for work that runs the user's
   * code, whose own errors must reach the caller unchanged.
   */
  readonly withCallersText: WhenReady = (work, tx) => this.whenReady(work, tx).catch(refuseUnencodable);

  /** Checks the schema on first use, not in `connect`, which comes before `migrate`. Gives the database's id. */
  async ready(outer?: Queryable): Promise<string> {
    if (this.installation) return this.installation;
    if (outer) this.installation = await checkSchema(outer, databaseSchema);
    else {
      this.checking ??= checkSchema(this.postgres, databaseSchema).finally(() => {
        this.checking = undefined;
      });
      this.installation = await this.checking;
    }
    return this.installation;
  }

  /** Runs `work` unless the connection is closed, and turns a fault of Postgres into a refusal. */
  async run<Value>(work: () => Promise<Value>, inOuterTransaction = false): Promise<Value> {
    if (this.isClosed) throw new OncewardError('UNAVAILABLE', 'This connection is closed.');
    if (!inOuterTransaction) this.userDatabase.refuseReentry();
    try {
      return await this.open.run(work);
    } catch (error) {
      throw asRefusal(error);
    }
  }

  /** Calls are still taken while it waits, since a handler that is draining may make them. */
  async close(waitMs: number): Promise<void> {
    await this.open.idle(waitMs);
    this.isClosed = true;
  }
}
