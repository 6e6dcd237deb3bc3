import { backoffMs } from '../../flow/backoff.js';
import { pause } from '../../flow/deadline.js';
import { SetupError } from '../../request/errors.js';
import type { Logger } from '../../request/log.js';
import type { Queryable } from './driver.js';
import { isContention, LOCK_NOT_AVAILABLE, sqlState } from './faults.js';
import type { SqlFunction } from './functions.js';
import { ensureSchema, throwNamingRight } from './missing-rights.js';
import type { Postgres } from './postgres.js';
import type { DatabaseSchema, Migration } from './schema.js';
import { appliedVersion, missingFunctions } from './schema.js';
import type { Session } from './session.js';
import { queryRows } from './sql.js';

const TIMEOUT_MS = 3_600_000;
// Requests queue up behind a migration that waits for a table, so it soon gives way, and tries again later.
const TABLE_LOCK_TIMEOUT_MS = 300;
const RETRY = { baseMs: 200, maxMs: 5000 };

// "onceward" in ASCII. Every release takes this lock inside each transaction that migrates.
const TRANSACTION_LOCK = '8029464472961577572';
// A process that waits for the lock above holds a snapshot, and a concurrent index build waits for every older
// snapshot. A build under that lock would therefore deadlock. Builds take this one, for which nobody waits in SQL.
const BUILD_LOCK = '8029464472961577573';

const CREATE_JOURNAL = `
  create table onceward.migrations (
    version integer primary key, name text not null, oldest_code integer not null,
    applied_at timestamptz not null default now())`;

type Step = (transaction: Queryable) => Promise<void>;

/** Spreads tables over a Citus cluster. `check` throws if that cannot be done. */
export interface Distribution {
  check: Step;
  apply: Step;
}

/** What one try at the next migration came to. */
type Progress = { kind: 'applied' } | { kind: 'up-to-date' } | { kind: 'blocked'; by: string };

/** Brings a database up to one release's schema. Any number of processes, of any release, may do so at once. */
export class Migrator {
  constructor(
    private readonly postgres: Postgres,
    private readonly schema: DatabaseSchema,
    private readonly log: Logger,
  ) {}

  /**
   * Each migration commits alone, so a run that is cut off resumes. `afterwards` joins the transaction that installs
   * the functions. `distribution` comes last.
   */
  async migrate(afterwards?: Step, distribution?: Distribution): Promise<void> {
    try {
      await this.untilDone(() => this.applyNext());
      await this.exclusively(async (session) => {
        const distributed = (await this.schema.isDistributed?.(session)) ?? false;
        await installFunctions(session, await missingFunctions(session, this.schema), distributed);
        await afterwards?.(session);
      });
      if (distribution) await this.distribute(distribution);
    } catch (error) {
      throwNamingRight(error, 'migrate');
    }
  }

  /** The functions change first, since their forms for Citus also work on plain tables, and not the other way round. */
  private async distribute({ check, apply }: Distribution): Promise<void> {
    await this.exclusively(async (session) => {
      await check(session);
      const changing = this.schema.functions.filter(({ distributedStatement }) => distributedStatement);
      await installFunctions(session, changing, true);
    });
    await this.untilDone(() =>
      this.exclusively(async (session) => {
        await session.query({ text: `set local lock_timeout = ${TABLE_LOCK_TIMEOUT_MS}` });
        await apply(session);
        return { kind: 'up-to-date' };
      }),
    );
  }

  private async untilDone(step: () => Promise<Progress>): Promise<void> {
    const deadline = performance.now() + TIMEOUT_MS;
    for (let failures = 0; ; ) {
      const progress = await step().catch(asBlocked);
      if (progress.kind === 'up-to-date') return;
      if (progress.kind === 'applied') {
        failures = 0;
        continue;
      }
      if (performance.now() > deadline) {
        throw new SetupError(`A migration has waited an hour for ${progress.by}. End that, and migrate again.`);
      }
      const retryInMs = Math.round(backoffMs(RETRY, failures++));
      this.log.warn({ waits_for: progress.by, retry_in_ms: retryInMs }, 'a migration has to wait');
      await pause(retryInMs);
    }
  }

  private async applyNext(): Promise<Progress> {
    const next = await this.exclusively(async (session) => {
      const version = await appliedVersion(session, this.schema);
      const migration = this.schema.migrations[version];
      if (!migration?.inTransaction) return migration;
      if (version === 0) {
        await ensureSchema(session, 'onceward');
        await session.query({ text: CREATE_JOURNAL });
      }
      await session.query({ text: `set local lock_timeout = ${TABLE_LOCK_TIMEOUT_MS}` });
      await session.query({ text: migration.sql });
      await noteApplied(session, migration);
      return migration;
    });
    if (!next) return { kind: 'up-to-date' };
    return next.inTransaction ? { kind: 'applied' } : this.withBuildLock(() => this.applyOutsideTransaction(next));
  }

  private exclusively<Value>(work: (session: Session) => Promise<Value>): Promise<Value> {
    return this.postgres.transaction({ timeoutMs: TIMEOUT_MS }, async (session) => {
      await queryRows(session, 'select pg_advisory_xact_lock($1)', [TRANSACTION_LOCK]);
      await session.confirm();
      return work(session);
    });
  }

  /** The lock belongs to an idle transaction on a second connection, since a pooler would lose a session's lock. */
  private withBuildLock(work: () => Promise<Progress>): Promise<Progress> {
    // With one connection there is no room for the lock. Two builds that meet then deadlock, and one tries again.
    if (this.postgres.driver.size === 1) return work();
    return this.postgres.transaction({ timeoutMs: TIMEOUT_MS }, async (session) => {
      // A statement with parameters would keep its snapshot until the next one, and the build would wait for that.
      const [taken] = await queryRows(session, `select where pg_try_advisory_xact_lock(${BUILD_LOCK})`);
      return taken ? work() : { kind: 'blocked', by: 'another process that is migrating' };
    });
  }

  private async applyOutsideTransaction(migration: Migration): Promise<Progress> {
    const { postgres } = this;
    if ((await appliedVersion(postgres, this.schema)) >= migration.version) return { kind: 'applied' };
    // Postgres goes on with a build after the process that started it has died.
    const [running] = await queryRows(postgres, RUNNING_BUILDS);
    if (running) return { kind: 'blocked', by: 'an index build that is under way' };
    // A build that was cut off leaves an invalid index, which IF NOT EXISTS would take for a finished one.
    const words = migration.sql.split(/\W+/);
    for (const { name } of await queryRows<{ name: string }>(postgres, INVALID_INDEXES, [words])) {
      await postgres.query({ text: `drop index concurrently if exists onceward.${name}` }, TIMEOUT_MS);
    }
    await postgres.query({ text: migration.sql }, TIMEOUT_MS);
    await noteApplied(postgres, migration);
    return { kind: 'applied' };
  }
}

const RUNNING_BUILDS = `
  select from pg_stat_progress_create_index join pg_class on pg_class.oid = relid
  where datname = current_database() and relnamespace = 'onceward'::regnamespace`;

const INVALID_INDEXES = `
  select relname as name from pg_index join pg_class on pg_class.oid = indexrelid
  where relnamespace = 'onceward'::regnamespace and not indisvalid and relname = any($1)`;

async function installFunctions(
  transaction: Queryable,
  functions: readonly SqlFunction[],
  distributed: boolean,
): Promise<void> {
  if (functions.length === 0) return;
  // They run on the coordinator alone. Citus would copy them to its nodes, which lack the tables that they name.
  await transaction.query({ text: 'set local citus.enable_ddl_propagation = off' });
  for (const { createStatement, distributedStatement } of functions) {
    await transaction.query({ text: (distributed && distributedStatement) || createStatement });
  }
  await transaction.query({ text: 'set local citus.enable_ddl_propagation = default' });
}

async function noteApplied(on: Queryable, { version, name, oldestCode }: Migration): Promise<void> {
  const text = 'insert into onceward.migrations values ($1, $2, $3) on conflict do nothing';
  await queryRows(on, text, [version, name, oldestCode]);
}

function asBlocked(error: unknown): Progress {
  if (!isContention(error) && sqlState(error) !== LOCK_NOT_AVAILABLE) throw error;
  return { kind: 'blocked', by: "a transaction that uses Onceward's tables" };
}
