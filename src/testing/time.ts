import type { Queryable } from '../adapters/postgres/driver.js';
import { sqlFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Clock } from '../flow/clock.js';

// The database's clock cannot be set, so time is made to pass by moving Onceward's stored times into the past.
// A parent's periodic look at its children is not moved. Notices wake it here, and a look would only replay it.
export const skipFunction = sqlFunction(
  'kit_skip',
  `(float8) returns void language plpgsql as $$
begin
  with skipped (span) as (select $1 * interval '1 ms'), steps as (
    update onceward.steps
    set first_sent_at = first_sent_at - span, last_sent_at = last_sent_at - span, wake_at = wake_at - span from skipped
  ), signals as (update onceward.signals set sent_at = sent_at - span from skipped where consumed_by is null),
  turns as (
    update onceward.turns
    set counts_until = counts_until - span, runs_until = runs_until - span, paused_until = paused_until - span from skipped)
  update onceward.pending p set created_at = created_at - span, (ready_at, due_at) = (
    select ready_at - moved, due_at - moved from (
      select case when exists (select from onceward.steps where (seq, name, kind) = (p.seq, suspended_on, 'children'))
        then interval '0' else span end as moved) own)
  from skipped where if_lost is null;
end
$$`,
);

/**
 * The kit's time, which is the real time plus all that has been skipped. A `runAt` may be made from it or from
 * `Date.now()`, and a date does not say which. So it counts as real unless its maker can have known the kit's time.
 */
export class KitTime {
  private skippedMs = 0;
  private wasRead = false;
  private lastGivenToTestMs = Number.POSITIVE_INFINITY;

  constructor(private readonly database: Queryable) {}

  /** The clock of the app's contexts. A workflow's `now` may be long past, so a `runAt` of any age can come from it. */
  readonly clock: Clock = {
    toDate: (databaseMs) => new Date(databaseMs + this.skippedMs),
    toDatabaseTime: (time) => (this.wasRead ? this.toRealTime(time) : time),
    watch: (context) => {
      const { now } = context;
      const get = (): Date => {
        this.wasRead = true;
        return now;
      };
      Object.defineProperty(context, 'now', { get });
    },
  };

  /** The clock of those who call `once.submit`. A `runAt` that is made from `now()` is no earlier than what that gave. */
  readonly callersClock: Clock = {
    toDate: this.clock.toDate,
    toDatabaseTime: (time) => (time.getTime() >= this.lastGivenToTestMs ? this.toRealTime(time) : time),
  };

  now(): Date {
    const now = this.clock.toDate(Date.now());
    this.wasRead = true;
    this.lastGivenToTestMs = now.getTime();
    return now;
  }

  async skip(ms: number): Promise<void> {
    await queryRows(this.database, `select ${skipFunction.name}($1)`, [ms]);
    this.skippedMs += ms;
  }

  private toRealTime(time: Date): Date {
    return new Date(time.getTime() - this.skippedMs);
  }
}

/** Makes it look as if a dead worker's leases had ended just now, and the messages that it held were lost. */
export async function endLeases(on: Queryable): Promise<void> {
  await queryRows(
    on,
    `update onceward.pending set (ready_at, due_at) = (
       select at, at from (select case status when 'running' then now() else ready_at end as at) ended)
     where due_at is not null`,
  );
  // Its turns go on counting towards a rate, since nobody knows whether they were used.
  await queryRows(on, 'update onceward.turns set runs_until = null');
}
