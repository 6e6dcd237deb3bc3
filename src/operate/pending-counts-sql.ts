import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Standing } from '../define/overview.js';
import type { ParkReason, Suspension } from '../request/record.js';
import { HORIZON, pendingCommands } from '../schedule/backlog-sql.js';
import { runningUnclaimed } from './activity-sql.js';
import { keptOf } from './kept-sql.js';

// Scrapes and dashboards ask for these counts every few seconds, so none of them reads every sleeper.

const EXACT_PER_COMMAND = 10_000;
const SAMPLED_PAGES = 1000;

/** SQL for the numbers of the parked requests and the guards, which count as parked or running by their leases. */
export function parkedOrGuards(app: string): string {
  return `array(
    select seq from onceward.pending where app = ${app} and status = 'parked'
    union all select seq from onceward.pending where app = ${app} and if_lost is not null)`;
}

/** A running request is due when its lease ends, so it is among the requests whose due times are nearest to now. */
export const countActiveFunction = indexedFunction(
  'count_active',
  `(_app text) returns table (status text, reason text, kept boolean, count integer) language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
  select status, reason, kept, count(*)::int from (
    select status, reason, ${keptOf('p')} is not null as kept from onceward.pending_now_2 p
    where seq = any(${parkedOrGuards('_app')}) and status <> 'queued'
    union all
    select 'running', null, false from unnest(${runningUnclaimed('_app')})
    union all
    select case when ready_at > now() then status else 'lost' end, null, false from unnest(${pendingCommands('_app')}) as listed (name) cross join lateral (
      (select status, ready_at from onceward.pending where app = _app and command = name and due_at <= now()
       order by due_at desc limit ${EXACT_PER_COMMAND})
      union all
      (select status, ready_at from onceward.pending
       where app = _app and command = name and due_at > now() and due_at <= ${HORIZON}
       order by due_at limit ${5 * EXACT_PER_COMMAND})) near
    where status = 'running') active
  group by 1, 2, 3;
end
$$`,
);

export async function countActive(
  on: Queryable,
  app: string,
): Promise<Pick<Standing, 'running' | 'lost' | 'parked' | 'kept'>> {
  const rows = await queryRows<{ status: string; reason: ParkReason | null; kept: boolean; count: number }>(
    on,
    `select * from ${countActiveFunction.name}($1)`,
    [app],
  );
  const none = { exhausted: 0, unhandled: 0, in_doubt: 0 };
  const counts = { running: 0, lost: 0, parked: { ...none }, kept: { ...none } };
  for (const { status, reason, kept, count } of rows) {
    if (reason === null) counts[status === 'lost' ? 'lost' : 'running'] += count;
    else counts.parked[reason] += count;
    if (reason !== null && kept) counts.kept[reason] += count;
  }
  return counts;
}

/**
 * Counts the requests whose time has not come, by the kind of step at which they are suspended. For each command, the
 * next ones to be due are counted one by one, and any beyond `cut` from a sample of the table's pages.
 */
export const countLaterFunction = indexedFunction(
  'count_later',
  `(_app text) returns table (kind text, count integer, estimated boolean) language plpgsql stable as $$
#variable_conflict use_column
declare
  _pages float8 := pg_relation_size('onceward.pending') / current_setting('block_size')::float8;
  _share float8 := least(1, ${SAMPLED_PAGES} / greatest(_pages, 1));
  _cuts jsonb := (
    select jsonb_object_agg(name, (
      select due_at from onceward.pending where app = _app and command = name and due_at > now()
      order by due_at offset ${EXACT_PER_COMMAND} limit 1))
    from unnest(${pendingCommands('_app')}) as listed (name));
  _sampled boolean := exists (select from jsonb_each_text(_cuts) where value is not null);
begin
  return query
  -- One workflow tells the kind of step for all of its command that wait under the same name.
  select (select kind from onceward.steps s where s.seq = alike.one and s.name = alike.suspended_on),
    round(sum(requests))::int, _sampled and _share < 1
  from (
    select suspended_on, min(seq) as one, sum(weight) as requests from (
      select p.*, 1::float8 as weight from jsonb_each_text(_cuts) as cuts (name, cut) cross join lateral (
        select seq, command, suspended_on, status, ready_at from onceward.pending
        where app = _app and command = name and due_at > now() and due_at < coalesce(cut::timestamptz, 'infinity')
        offset 0) p
      union all
      select seq, command, suspended_on, status, ready_at, 1 / _share
      from onceward.pending tablesample system (100 * _share) repeatable (0)
      where _sampled and app = _app and due_at >= (_cuts ->> command)::timestamptz) later
    where status = 'queued' and ready_at > now()
    group by command, suspended_on) alike
  group by 1;
end
$$`,
);

type LaterCounts = Pick<Standing, 'scheduled' | 'suspended' | 'estimated'>;

export async function countLater(on: Queryable, app: string): Promise<LaterCounts> {
  const rows = await queryRows<{ kind: string | null; count: number; estimated: boolean }>(
    on,
    `select * from ${countLaterFunction.name}($1)`,
    [app],
  );
  const of = (kind: string | null): number => rows.find((row) => row.kind === kind)?.count ?? 0;
  const suspended: Record<Suspension['for'], number> = {
    time: of('sleep'),
    signal: of('signal'),
    children: of('children'),
  };
  return { scheduled: of(null), suspended, estimated: rows.some(({ estimated }) => estimated) };
}
