import type { Queryable } from '../../adapters/postgres/driver.js';
import { inBothForms, indexedFunction } from '../../adapters/postgres/functions.js';
import { asMs, queryRows, withinBatchBytes } from '../../adapters/postgres/sql.js';
import type { Schedule } from '../../define/schedule.js';
import type { Status } from '../../request/record.js';
import { TICK_PREFIX } from '../../request/tick-id.js';
import { finishedAmong, keyOf } from '../../results/distributed-sql.js';

// The table's times are those of the app's `Clock`, which in the testing kit is ahead of the database's.

export interface StoredSchedule extends Schedule {
  id: string;
  nextAt: number;
  lastStatus: Status | null;
}

/** SQL for the time that a number of milliseconds stands for. */
export function atMs(expression: string): string {
  return `to_timestamp(${expression}::float8 / 1000)`;
}

/** SQL for a time that `atMs` has made. It rounds, since a fraction of a second may read back just too low. */
export function storedMs(column: string): string {
  return `round(date_part('epoch', ${column}) * 1000)`;
}

const LAST_ID = `'${TICK_PREFIX}' || s.name || ':' || to_char(s.last_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`;

/** The status of a request, or null if it is unknown or has expired. */
export const statusOfFunction = inBothForms(
  'status_of',
  (
    distributed,
  ) => `(_app text, _scope text, _id text) returns text language plpgsql strict ${distributed ? '' : 'stable'} as $$
declare
  _seq bigint := (
    select seq from ${distributed ? keyOf('_app', '_scope', '_id') : 'onceward.keys'}
    where (app, request_id, scope) = (_app, _id, _scope));
begin
  return coalesce((select status from onceward.pending where seq = _seq), (
    select status from ${distributed ? finishedAmong('select _seq where _seq is not null') : 'onceward.finished'}
    where seq = _seq));
end
$$`,
);

/** The columns of a `StoredSchedule` but for its input, from a row `s`. */
export const SCHEDULE_COLUMNS = `s.id, s.name, s.scope, s.cron, s.time_zone as "timeZone", s.missed, s.overlap, s.command,
  ${storedMs('s.next_at')} as "nextAt", ${statusOfFunction.name}(s.app, s.scope, ${LAST_ID}) as "lastStatus"`;

/** `_keys` are the digests and the commands that a worker has. It costs one probe of an index for each. */
export const nextScheduleFunction = indexedFunction(
  'next_schedule',
  `(_app text, _keys text[]) returns timestamptz language plpgsql stable as $$
begin
  return (select min(due_at) from unnest(_keys) as own (key) cross join lateral (
    select due_at from onceward.schedules
    where app = _app and coalesce(digest, command) = key collate "C" order by due_at limit 1) first);
end
$$`,
);

/** Reads the database's clock, and when the first of these schedules is due. */
export async function readNextDue(
  on: Queryable,
  app: string,
  keys: string[],
): Promise<{ databaseMs: number; dueAt: number | null }> {
  const text = `select ${asMs('statement_timestamp()')} as "databaseMs",
    ${storedMs(`${nextScheduleFunction.name}($1, $2)`)} as "dueAt"`;
  return (await queryRows(on, text, [app, keys]))[0] as { databaseMs: number; dueAt: number | null };
}

/** Locks up to `_limit` due schedules for each key, and passes over those that another worker has locked. */
export const lockSchedulesFunction = indexedFunction(
  'lock_schedules',
  `(_app text, _keys text[], _now timestamptz, _limit integer) returns setof onceward.schedules language plpgsql as $$
begin
  return query select due.* from unnest(_keys) as own (key) cross join lateral (
    select * from onceward.schedules
    where app = _app and coalesce(digest, command) = key collate "C" and due_at <= _now
    order by due_at limit _limit for update skip locked) due;
end
$$`,
);

// The first of every key comes before the second of any, so a crowd of one command's schedules delays no others.
const LOCK_DUE = `
  select ${SCHEDULE_COLUMNS}, s.input from (
    select *, ${withinBatchBytes('octet_length(input)')} as fits from (
      select * from ${lockSchedulesFunction.name}($1, $2, ${atMs('$3')}, $4)
      order by row_number() over (partition by coalesce(digest, command) order by due_at), due_at, id limit $4) chosen) s
  where fits`;

export function lockDue(
  transaction: Queryable,
  app: string,
  keys: string[],
  now: number,
  limit: number,
): Promise<StoredSchedule[]> {
  return queryRows(transaction, LOCK_DUE, [app, keys, now, limit]);
}

export interface Move extends Pick<Schedule, 'scope' | 'name'> {
  nextAt: number;
  dueAt: number;
  /** Left out if no tick was recorded. */
  lastAt?: number | undefined;
  problem?: string;
}

export const moveSchedulesFunction = indexedFunction(
  'move_schedules',
  `(_app text, _moves json) returns void language plpgsql as $$
declare
  _move record;
begin
  for _move in select * from json_to_recordset(_moves)
    as move (scope text, name text, "nextAt" float8, "dueAt" float8, "lastAt" float8, problem text)
  loop
    update onceward.schedules
    set next_at = ${atMs('_move."nextAt"')}, due_at = ${atMs('_move."dueAt"')}, problem = _move.problem,
      last_at = coalesce(${atMs('_move."lastAt"')}, last_at)
    where app = _app and scope = _move.scope and name = _move.name;
  end loop;
end
$$`,
);

export async function moveSchedules(transaction: Queryable, app: string, moves: Move[]): Promise<void> {
  await queryRows(transaction, `select ${moveSchedulesFunction.name}($1, $2)`, [app, JSON.stringify(moves)]);
}
