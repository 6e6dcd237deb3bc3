import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { secondsSince, sendAll } from '../harness/pace.js';
import type { Stage } from '../harness/suite.js';
import type { Running } from './contestant.js';
import { checkLedger, createTables } from './tables.js';
import { type Debit, debitsFrom, type Load, withRepeats } from './workload.js';

export const ROUND_SECONDS = 3;
// On two cores, V8 needs this long to optimise the request path.
const WARM_UP_SECONDS = 4;
// A rate is flat once it is no more than this above the best so far.
const FLAT = 1.05;
const LEAST_SIZE = 256;
const STALL_SECONDS = 60;

/** A trial's wallets and ledger. It hands out debits, and holds the contestant to all of them. */
export class Books {
  private issued = 0;

  private constructor(
    readonly sql: pg.Client,
    private readonly load: Load,
    private readonly scale: number,
  ) {}

  static async open({ databaseUrl, scale }: Stage, load: Load = 'uniform'): Promise<Books> {
    const sql = new pg.Client(databaseUrl);
    await sql.connect();
    await createTables(sql, load);
    await sql.query("set work_mem = '256MB'; set jit = off; set max_parallel_workers_per_gather = 0");
    await sql.query('checkpoint');
    return new Books(sql, load, scale);
  }

  /** A size at this run's scale. */
  scaled(size: number): number {
    return Math.max(Math.round(size * this.scale), LEAST_SIZE);
  }

  issue(count: number): Debit[] {
    this.issued += count;
    return debitsFrom(this.issued - count, count, this.load);
  }

  /** Commands a second, from the first submit until the ledger is complete. */
  async time(submit: Running['submit'], debits: Debit[], submissions = withRepeats(debits)): Promise<number> {
    const startedAt = performance.now();
    await sendAll(submissions, submit);
    await this.complete(debits.length, startedAt);
    return debits.length / secondsSince(startedAt);
  }

  /** Runs loads until the rate has stopped rising, and returns the size of a timed round at that rate. */
  async warmUp(submit: Running['submit'], seconds = WARM_UP_SECONDS): Promise<number> {
    const startedAt = performance.now();
    const leastSeconds = seconds * Math.min(this.scale, 1);
    for (let [size, best] = [LEAST_SIZE, 0]; ; ) {
      const rate = await this.time(submit, this.issue(size));
      const enough = leastSeconds * (rate <= FLAT * best ? 1 : 3);
      if (secondsSince(startedAt) >= enough) return this.scaled(rate * ROUND_SECONDS);
      best = Math.max(best, rate);
      size = Math.max(Math.round((rate * leastSeconds) / 3), LEAST_SIZE);
    }
  }

  /** Waits until the ledger is as long as all that was issued, of which the last `size` began at `startedAt`. */
  async complete(size: number, startedAt: number): Promise<void> {
    for (let [lastLeft, movedAt] = [size, performance.now()]; ; ) {
      const left =
        this.issued - (await this.sql.query('select count(*)::int from ledger where amount < 0')).rows[0].count;
      if (left <= 0) return;
      if (left < lastLeft) [lastLeft, movedAt] = [left, performance.now()];
      if (secondsSince(movedAt) > STALL_SECONDS) throw new Error(`The ledger has stopped, ${left} entries short.`);
      // Counting takes CPU from the contestant, so it is done often only near the end.
      const elapsedMs = performance.now() - startedAt;
      const remainingMs = (elapsedMs / (size - left + 1)) * left;
      await sleep(Math.max(Math.min(remainingMs / 3, elapsedMs / 4, 1000), 5));
    }
  }

  async walBytes(): Promise<number> {
    return Number((await this.sql.query("select pg_current_wal_insert_lsn() - '0/0' as bytes")).rows[0].bytes);
  }

  /** Throws unless the ledger is right. */
  async close(): Promise<void> {
    await checkLedger(this.sql, this.issued, this.load);
    await this.sql.end();
  }
}
