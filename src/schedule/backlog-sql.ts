import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';

/** SQL for an array of the commands that have pending rows. It steps from one to the next in the index `pending_due`. */
export function pendingCommands(app: string): string {
  return `array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = ${app}
      union all
      select (select min(command) from onceward.pending where app = ${app} and command > name)
      from present where name is not null)
    select name from present where name is not null)`;
}

// The sweeper never puts a ready request off for more than an hour, so the index can pass over all later sleepers.
const HORIZON = `now() + interval '61 min'`;
const IS_READY = `status = 'queued' and ready_at <= now()`;

/**
 * Splits the ready requests into the backlog and those behind a suspended workflow. That takes a look at the head of
 * each line. A request behind another is soon put off by the sweeper, so of those that are due only the first 10,000
 * of each command get the look, and the rest of a large backlog is only counted.
 */
export const measureBacklogFunction = indexedFunction(
  'measure_backlog',
  `(_app text, out count integer, out "oldestAt" float8, out "behindSuspended" integer)
language plpgsql stable as $$
begin
  select coalesce(sum(requests) filter (where head.holds is not true), 0),
    ${asMs('min(greatest(since, head.woke_at)) filter (where head.holds is not true)')},
    coalesce(sum(requests) filter (where head.holds), 0)
  into count, "oldestAt", "behindSuspended"
  from (
    select part.* from unnest(${pendingCommands('_app')}) as listed (name)
    cross join lateral (
      select coalesce(min(due_at), 'infinity') as cut from (
        select due_at from onceward.pending where app = _app and command = name and due_at <= now()
        order by due_at offset 10000 limit 1) beyond) cuts
    cross join lateral (
      select case when entity is not null then line end as line, count(*) as requests, min(ready_at) as since
      from (
        select line, entity, status, ready_at from onceward.pending
        where app = _app and command = name and due_at <= now() and due_at < cut
        union all
        select line, entity, status, ready_at from onceward.pending
        where app = _app and command = name and due_at > now() and due_at <= ${HORIZON}) near
      where ${IS_READY} group by 1
      union all
      select null, count(*), min(ready_at) from onceward.pending
      where app = _app and command = name and due_at >= cut and due_at <= now() and ${IS_READY}) part) lines
  left join lateral (
    select suspended_on is not null and ready_at > now() as holds,
      -- The time that a line has spent behind a wait does not count towards its age.
      case when suspended_on is not null then ready_at when begun then (
        select max(written_at) from onceward.steps
        where seq = p.seq and kind in ('sleep', 'signal', 'children')) end as woke_at
    from onceward.pending p where line = lines.line and place is not null order by place limit 1) head on true;
end
$$`,
);

export interface MeasuredBacklog {
  count: number;
  oldestAt: number | null;
  behindSuspended: number;
}

export async function measureBacklog(on: Queryable, app: string): Promise<MeasuredBacklog> {
  const [measured] = await queryRows<MeasuredBacklog>(on, `select * from ${measureBacklogFunction.name}($1)`, [app]);
  return measured as MeasuredBacklog;
}
