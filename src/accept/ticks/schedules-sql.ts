import type { Queryable } from '../../adapters/postgres/driver.js';
import { asMs, queryRows, withinBatchBytes } from '../../adapters/postgres/sql.js';
import type { Schedule } from '../../define/schedule.js';
import { LIVE } from '../../execute/older-workers-sql.js';
import { atMs, SCHEDULE_COLUMNS, type StoredSchedule, storedMs } from './ticks-sql.js';

export type ScheduleKey = Pick<Schedule, 'scope' | 'name'>;

export interface ScheduleRow extends StoredSchedule {
  defined: boolean;
  lastAt: number | null;
  problem: string | null;
  /** Whether a live worker would fire it. */
  served: boolean;
  fits: boolean;
}

const THIS_ONE = 's.app = $1 and s.scope = $2 and s.name = $3';
/** A live worker's app defines the row `s` just as it is stored. */
const HELD = `exists (select from onceward.workers w where w.app = s.app and s.digest = any(w.schedules) and ${LIVE})`;
const ROW_COLUMNS = `${SCHEDULE_COLUMNS}, s.digest is not null as defined, ${storedMs('s.last_at')} as "lastAt", s.problem,
  exists (select from onceward.workers w
    where w.app = s.app and coalesce(s.digest, s.command) = any(w.schedules || w.commands) and ${LIVE}) as served`;

/** Reads the database's clock, and the schedule's next tick if it exists. */
export async function readPosition(
  on: Queryable,
  app: string,
  { scope, name }: ScheduleKey,
): Promise<{ databaseMs: number; nextAt: number | null; held: boolean }> {
  const text = `select ${asMs('statement_timestamp()')} as "databaseMs", ${storedMs('s.next_at')} as "nextAt", ${HELD} as held
    from (select) one left join onceward.schedules s on ${THIS_ONE}`;
  return (await queryRows(on, text, [app, scope, name]))[0] as Awaited<ReturnType<typeof readPosition>>;
}

const NEXT_AT = `case when (s.cron, s.time_zone) = (excluded.cron, excluded.time_zone) then s.next_at else excluded.next_at end`;
const STORE = `
  insert into onceward.schedules as s (app, scope, name, command, digest, cron, time_zone, missed, overlap, input, next_at, due_at)
  values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, ${atMs('$11')}, ${atMs('$11')})
  on conflict (app, scope, name) do update
  set command = $4, digest = $5, cron = $6, time_zone = $7, missed = $8, overlap = $9, input = $10, problem = null,
    next_at = ${NEXT_AT}, due_at = ${NEXT_AT}
  where not ${HELD}
  returning ${ROW_COLUMNS}, s.input`;

/** Gives `undefined`, and changes nothing, while a live worker defines the stored schedule. */
export async function storeSchedule(
  on: Queryable,
  app: string,
  { scope, name, command, cron, timeZone, missed, overlap, input }: Schedule,
  { digest, nextAt }: { digest: string | null; nextAt: number },
): Promise<ScheduleRow | undefined> {
  const values = [app, scope, name, command, digest, cron, timeZone, missed, overlap, input, nextAt];
  return (await queryRows<ScheduleRow>(on, STORE, values))[0];
}

/** It leaves a schedule that a live worker defines. */
export async function deleteSchedule(on: Queryable, app: string, { scope, name }: ScheduleKey): Promise<boolean> {
  const text = `delete from onceward.schedules s where ${THIS_ONE} and not ${HELD} returning 1`;
  return (await queryRows(on, text, [app, scope, name])).length > 0;
}

export async function lockSchedule(
  transaction: Queryable,
  app: string,
  { scope, name }: ScheduleKey,
): Promise<StoredSchedule | undefined> {
  // The last tick's status is read by a second statement, whose snapshot is from after the wait for the lock.
  await queryRows(transaction, `select from onceward.schedules s where ${THIS_ONE} for update`, [app, scope, name]);
  const text = `select ${SCHEDULE_COLUMNS}, s.input from onceward.schedules s where ${THIS_ONE}`;
  return (await queryRows<StoredSchedule>(transaction, text, [app, scope, name]))[0];
}

export async function setLastTick(on: Queryable, app: string, { scope, name }: ScheduleKey, at: number): Promise<void> {
  const text = `update onceward.schedules s set last_at = ${atMs('$4')} where ${THIS_ONE}`;
  await queryRows(on, text, [app, scope, name, at]);
}

export function selectSchedules(
  on: Queryable,
  app: string,
  { scope, name }: { scope: string | undefined; name: string | undefined },
  { before, limit }: { before: string | undefined; limit: number },
): Promise<ScheduleRow[]> {
  const text = `
    select ${ROW_COLUMNS}, fits, case when fits then s.input end as input from (
      select *, ${withinBatchBytes('octet_length(input)')} as fits from (
        select * from onceward.schedules
        where app = $1 and ($2::text is null or scope = $2) and ($3::text is null or name = $3)
          and ($4::bigint is null or id < $4)
        order by id desc limit $5) page) s
    order by s.id desc`;
  return queryRows(on, text, [app, scope, name, before, limit]);
}

export async function readDigests(on: Queryable, app: string): Promise<Set<string>> {
  const text = 'select digest from onceward.schedules where app = $1 and digest is not null';
  return new Set((await queryRows<{ digest: string }>(on, text, [app])).map(({ digest }) => digest));
}

/**
 * Deletes the defined schedules that no worker has had for an hour, if a live worker has run through that hour. So an
 * outage of all workers deletes nothing, whichever of them comes back first.
 */
export async function deleteRetired(on: Queryable, app: string): Promise<ScheduleKey[]> {
  const text = `
    delete from onceward.schedules s where app = $1 and digest is not null
      and exists (select from onceward.workers where app = $1 and ${LIVE} and started_at < now() - interval '1 hour')
      and not exists (
        select from onceward.workers where app = $1 and s.digest = any(schedules) and seen_at > now() - interval '1 hour')
    returning scope, name`;
  return queryRows(on, text, [app]);
}
