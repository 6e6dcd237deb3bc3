import type { Pool } from 'pg';
import { within } from '../../flow/deadline.js';
import { detached } from '../../flow/frames.js';
import { SetupError } from '../../request/errors.js';
import type { Queryable } from '../postgres/driver.js';
import { CONNECT_TIMEOUT_MS } from '../postgres/pool-driver.js';
import type { JoinTarget } from './join-target.js';

/** What decides the meaning of a statement, and the rights with which it runs. */
const SETTINGS = ['search_path', 'row_security', 'TimeZone', 'DateStyle', 'IntervalStyle'];
// Two servers may each have a database of one name, but they have not started in the same microsecond.
const FACTS = `select current_database()::text as database, extract(epoch from pg_postmaster_start_time())::text as server,
  current_user::text as role, session_user::text as login, current_setting('default_transaction_isolation') as isolation,
  current_setting('default_transaction_read_only') as default_transaction_read_only,
  ${SETTINGS.map((name) => `current_setting('${name}') as "${name}"`).join(', ')}`;

type Facts = Record<string, string>;

/** With `borrowed role`, the transaction has taken the pool's role, and could return to a mightier one. */
export type Joining = 'same login' | 'borrowed role';

/** Checks that a pool's statements mean the same in Onceward's transactions as on the pool's own connections. */
export class SameSessionCheck {
  /** The drivers whose connections are like the pool's from the start, so that no transaction need be asked. */
  private readonly alike = new WeakSet<object>();
  private readonly facts = new WeakMap<object, Promise<Facts>>();
  private readonly checks = new WeakMap<JoinTarget, Promise<Joining>>();

  constructor(private readonly pool: Pool) {}

  /** `transaction` runs a statement in the target. */
  check(target: JoinTarget, transaction: Queryable): Joining | Promise<Joining> {
    const { driver } = target.postgres;
    // PGlite stands in for the pool's database, which may not exist.
    if (driver.embedded || this.alike.has(driver)) return 'same login';
    const check = this.checks.get(target) ?? this.compare(target, transaction, 'may be stale');
    this.checks.set(target, check);
    return check;
  }

  private async compare(target: JoinTarget, transaction: Queryable, age: 'may be stale' | 'fresh'): Promise<Joining> {
    const { pool } = this;
    const { postgres } = target;
    // A pool that Onceward shares may have no connection to spare.
    const [own, onceward] =
      postgres.driver.pool === pool
        ? await readFacts(transaction).then((facts) => [facts, facts] as const)
        : await Promise.all([this.factsOf(pool), this.factsOf(postgres)]);
    if (!difference(own, onceward) && own.login === onceward.login) {
      this.alike.add(postgres.driver);
      return 'same login';
    }
    // `onTransaction` may have made this transaction like the pool's connections.
    const present = await readFacts(transaction);
    const refusal = difference(own, present);
    if (!refusal) return own.login === present.login ? 'same login' : 'borrowed role';
    this.facts.delete(pool);
    this.facts.delete(postgres);
    if (age === 'may be stale') return this.compare(target, transaction, 'fresh');
    throw new SetupError(`A joined client cannot run in this transaction. ${refusal}`);
  }

  private factsOf(source: Queryable): Promise<Facts> {
    let facts = this.facts.get(source);
    if (!facts) {
      facts = detached(() =>
        within(CONNECT_TIMEOUT_MS, "Asking a joined client's pool for its role", readFacts(source)),
      );
      this.facts.set(source, facts);
      facts.catch(() => this.facts.delete(source));
    }
    return facts;
  }
}

async function readFacts(source: Queryable): Promise<Facts> {
  return (await source.query({ text: FACTS })).rows[0];
}

function difference(pool: Facts, onceward: Facts): string | undefined {
  const remedy = 'Pass the same pool to connect as `database`';
  if (pool.server !== onceward.server || pool.database !== onceward.database) {
    const where = pool.server === onceward.server ? '' : ' of another server';
    return `Its pool leads to another database (${pool.database}${where}, not ${onceward.database}), so its writes cannot commit with the result. ${remedy}, or do not join this client.`;
  }
  if (pool.isolation !== 'read committed')
    return `Its pool's isolation level is ${pool.isolation}, and Onceward's is read committed. Lock the rows that you read instead.`;
  const name = ['role', 'default_transaction_read_only', ...SETTINGS].find((each) => pool[each] !== onceward[each]);
  return (
    name &&
    `Its pool's ${name} is ${pool[name]}, and the transaction's is ${onceward[name]}. ${remedy}, or set that value in onTransaction.`
  );
}
