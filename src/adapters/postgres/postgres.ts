import type { QueryConfig, QueryResult } from 'pg';
import { within } from '../../flow/deadline.js';
import type { Driver, DriverConnection, Queryable } from './driver.js';
import { Outage, RoleChanged } from './faults.js';
import { CONNECT_TIMEOUT_MS } from './pool-driver.js';
import { readUptimeMs } from './server-info.js';
import { Session } from './session.js';
import { controlsTransaction, mayChangeSession, statementHeads } from './statements.js';

/** How long one of Onceward's own statements may take before its connection counts as dead. */
const OWN_DEADLINE_MS = 10_000;

export interface TransactionOptions {
  /** Time for the user's code and SQL, on top of `OWN_DEADLINE_MS`. */
  timeoutMs?: number;
  /** Give up on a lock after this long, with `Contention`. */
  lockTimeoutMs?: number;
  /** A shorter limit for each statement than the whole transaction has. */
  statementTimeoutMs?: number;
  /** Makes Postgres refuse any commit but Onceward's own. That needs Onceward's schema. */
  guardCommit?: boolean;
  /** A statement with no parameters that shares the message of BEGIN. `session.begun` gives its answer. */
  firstStatement?: string;
}

/** Statements and transactions with deadlines, which never return a broken connection to the pool. */
export class Postgres implements Queryable {
  /** Is told of each statement that the server could not serve. */
  onOutage: ((outage: Outage) => void) | undefined;
  /** Set once the user's code may have taken another role in a way that its SQL does not show. */
  rolesChangeUnseen = false;
  private lastOutageAt = Number.NEGATIVE_INFINITY;

  constructor(
    readonly driver: Driver,
    readonly leaseMs: number,
  ) {}

  /** How long it is since this process last failed to reach Postgres. */
  get msSinceOutage(): number {
    return performance.now() - this.lastOutageAt;
  }

  /** How long it is since Postgres started, or since this process last failed to reach it. */
  async msSinceAway(on: Queryable): Promise<number> {
    return Math.min(await readUptimeMs(on), this.msSinceOutage);
  }

  query(config: QueryConfig, deadlineMs = OWN_DEADLINE_MS): Promise<QueryResult> {
    return this.withSession(deadlineMs, false, (session) => session.query(config));
  }

  /** Runs a statement that sets its own `lock_timeout`. Reaching that is `Contention`. */
  readonly withOwnLockTimeout: Queryable = {
    query: (config) => this.withSession(OWN_DEADLINE_MS, true, (session) => session.query(config)),
  };

  /** For operators' reads. On large tables their estimates make Postgres compile them, which takes longer than they do. */
  readonly uncompiled: Queryable = {
    query: (config) =>
      this.commitAtOnce({}, async (session) => {
        const [, result] = await Promise.all([session.query({ text: 'set local jit = off' }), session.query(config)]);
        return result;
      }),
  };

  /** Runs the user's text outside any transaction of Onceward's. It cannot leave one open, or a setting behind. */
  queryForUser(config: QueryConfig, deadlineMs: number): Promise<QueryResult> {
    return this.withSession(deadlineMs, false, async (session) => {
      const heads = statementHeads(config.text);
      const controls = heads.filter(controlsTransaction);
      if (/^(begin|start)$/.test(controls.at(-1)?.[0] ?? '')) {
        throw new Error('This text would leave a transaction open on a pooled connection. Use db.transaction().');
      }
      if (heads.some(([verb]) => verb === 'set') && mayChangeSession('', heads)) session.retire();
      try {
        return await session.query(config);
      } catch (error) {
        if (controls.length > 0) await rollBack(session);
        throw error;
      }
    });
  }

  /** Commits if `work` returns and rolls back if it throws. BEGIN and COMMIT travel with their neighbours. */
  transaction<Value>(options: TransactionOptions, work: (session: Session) => Promise<Value>): Promise<Value> {
    const { timeoutMs = 0, lockTimeoutMs } = options;
    return this.withSession(timeoutMs + OWN_DEADLINE_MS, lockTimeoutMs !== undefined, async (session) => {
      session.begin(this.limitsOf(options), options.guardCommit ?? false, options.firstStatement);
      // The server ends a transaction that is silent for a lease. That frees a frozen worker's locks; a live one pings.
      const pings = setInterval(() => {
        if (!session.busy) session.connection.query({ text: 'select' }).catch(() => undefined);
      }, this.leaseMs / 3);
      try {
        const value = await work(session);
        await session.commit(!this.driver.embedded);
        return value;
      } catch (error) {
        await rollBack(session);
        throw error;
      } finally {
        clearInterval(pings);
      }
    });
  }

  /** For work that sends all its statements at once. COMMIT goes with them, which saves a round trip. */
  async commitAtOnce<Value>(options: TransactionOptions, work: (session: Session) => Promise<Value>): Promise<Value> {
    const [answer] = await this.transaction(options, async (session) => [session.track(work(session))] as const);
    return answer;
  }

  private limitsOf({ timeoutMs = 0, lockTimeoutMs, statementTimeoutMs }: TransactionOptions): string[] {
    if (this.driver.embedded) return [];
    return [
      `set local statement_timeout = ${statementTimeoutMs ?? timeoutMs + OWN_DEADLINE_MS}`,
      `set local idle_in_transaction_session_timeout = ${this.leaseMs}`,
      // Neither timeout above fires while the server is blocked on writing a result to a frozen client.
      `set local tcp_user_timeout = ${this.leaseMs}`,
      ...(lockTimeoutMs === undefined ? [] : [`set local lock_timeout = ${lockTimeoutMs}`]),
    ];
  }

  private async withSession<Value>(
    deadlineMs: number,
    ownsLockTimeout: boolean,
    work: (session: Session) => Promise<Value>,
  ): Promise<Value> {
    const connection = await this.checkout();
    const session = new Session(connection, ownsLockTimeout);
    const deadline = setTimeout(() => connection.destroy(), deadlineMs);
    try {
      return await work(session);
    } catch (thrown) {
      const error = session.explain(thrown);
      if (error instanceof RoleChanged) this.rolesChangeUnseen = true;
      if (error instanceof Outage) {
        this.lastOutageAt = performance.now();
        this.onOutage?.(error);
        // After a failover the connection may lead to a server that has become a read-only standby.
        connection.destroy();
      }
      throw error;
    } finally {
      clearTimeout(deadline);
      session.release();
    }
  }

  private async checkout(): Promise<DriverConnection> {
    const connection = this.driver.checkout();
    try {
      // On PGlite this waits for the one session, which a handler may hold for its whole timeout.
      return await within(this.driver.embedded ? 60_000 : CONNECT_TIMEOUT_MS, 'Getting a connection', connection);
    } catch (error) {
      connection.then((late) => late.release()).catch(() => undefined);
      this.lastOutageAt = performance.now();
      throw new Outage(error);
    }
  }
}

async function rollBack({ connection }: Session): Promise<void> {
  await connection.query({ text: 'rollback' }).catch(() => connection.destroy());
}
