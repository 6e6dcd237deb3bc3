import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { ScopeBacklog } from '../define/overview.js';
import { LIVE } from '../execute/older-workers-sql.js';
import { HORIZON, IS_READY, pendingCommands } from '../schedule/backlog-sql.js';
import { isPaused } from '../schedule/pauses-sql.js';
import { SCOPE_KEY } from '../schedule/scopes-sql.js';
import { THROTTLED_KEY } from '../schedule/turns-sql.js';
import { runningUnclaimed } from './activity-sql.js';

// Requests whose time has come fall into *parts* that an index can list: each command's paused ones, its others, and
// each throttle's. A part is read up to a bound, and a larger one is estimated from a sample of the table's pages. So a
// million paused or throttled requests neither slow the count nor make a small backlog beside them an estimate.

const EXACT_PER_PART = 10_000;
const SAMPLED_PAGES = 1000;
// Neighbours on a page are mostly alike, so judging only some of them loses little.
const ONE_ROW_IN = 8;
const LISTED_SCOPES = 10;
const RECOUNTED_ROWS = 1000;

const COLUMNS = 'line, entity, command, scope, ready_at, throttled_by';
const READY = `due_at <= ${HORIZON} and ${IS_READY} and seq not in (select unnest(_running))`;
const paused = (row: string): string => `(_has_pauses and ${isPaused('_app', `${row}.command`, `${row}.scope`)})`;
const throttledFrom = (first: string, end: string): string =>
  `throttled_by is not null and ${THROTTLED_KEY} >= _app || ' ' || ${first} and ${THROTTLED_KEY} < _app || ' ' || ${end}`;

const WAITED_FOR_THROTTLES = `array(
  with recursive present (name) as (
    select '' collate "C"
    union all
    select (
      select throttled_by from onceward.pending
      where throttled_by is not null and ${THROTTLED_KEY} >= _app || ' ' || name || '!' and ${THROTTLED_KEY} < _app || '!'
      order by ${THROTTLED_KEY} limit 1)
    from present where name is not null)
  select name from present where name <> '')`;

// The index by scope lists the requests that are not paused as the ranges between the scopes that are.
const LISTED = `
  select part, own.* from (
    select name, _app || ' ' || name as prefix, ${isPaused('_app', 'name', 'chr(10)')} as all_paused, array(
      select distinct scope from onceward.pauses where app = _app and command in (name, '') order by 1) as scopes
    from unnest(_commands) as name offset 0) commands
  cross join unnest(array['ready ' || name, 'paused ' || name], array[false, true]) as parts (part, of_paused)
  cross join lateral (
    (select ${COLUMNS} from onceward.pending
     where all_paused = of_paused and (all_paused or scopes = '{}') and app = _app and command = name and ${READY}
     order by due_at)
    union all
    select p.* from unnest(scopes) as paused_scope cross join lateral (
      select ${COLUMNS} from onceward.pending where ${SCOPE_KEY} = prefix || ' ' || paused_scope and ${READY} offset 0) p
    where of_paused and not all_paused
    union all
    select p.* from unnest(null::text || scopes, scopes) as gaps (low, high) cross join lateral (
      select ${COLUMNS} from onceward.pending
      where ${SCOPE_KEY} >= prefix || ' ' || coalesce(low || chr(1), '')
        and ${SCOPE_KEY} < prefix || coalesce(' ' || high, '!') and ${READY} offset 0) p
    where not of_paused and not all_paused and scopes <> '{}'
    limit ${EXACT_PER_PART + 1}) own
  union all
  select 'throttled ' || name, own.* from unnest(_throttles) as name cross join lateral (
    select ${COLUMNS} from onceward.pending where ${throttledFrom(`name || ' '`, `name || '!'`)}
    order by ${THROTTLED_KEY} limit ${EXACT_PER_PART + 1}) own`;

const SAMPLED = `
  select * from (
    select coalesce('throttled ' || throttled_by, case when ${paused('p')} then 'paused ' else 'ready ' end || command) as part,
      ${COLUMNS}
    from onceward.pending p tablesample system (100 * _share) repeatable (0)
    where exists (select from large) and hashint8(seq) % _one_in = 0
      and app = _app and (throttled_by is not null or ${READY}) offset 0) sample
  where part in (select part from large)`;

// The time that a line has spent behind a wait does not count towards its age.
const HEAD = `
  select suspended_on is not null and ready_at > now() as suspended, throttled_by, ${paused('p')} as paused,
    case when suspended_on is not null then ready_at when begun then (
      select max(written_at) from onceward.steps
      where seq = p.seq and kind in ('sleep', 'signal', 'children')) end as woke_at
  from onceward.pending p where lines.line is not null and line = lines.line and place is not null order by place limit 1`;

// A request that is ready while others of its command and scope wait for a throttle is about to join them.
const THROTTLE_AHEAD = `
  select name from unnest(_served) as name where exists (
    select from onceward.pending where throttled_by is not null
      and ${THROTTLED_KEY} = _app || ' ' || name || ' ' || alike.scope || chr(10) || alike.command offset 0)
  limit 1`;

// A small scope that happens to fill a sampled page looks large, so the largest few are counted again, up to a bound.
const RECOUNT = `
  select count(*) from (
    select from unnest(_commands) as name cross join lateral (
      select from onceward.pending where ${SCOPE_KEY} = _app || ' ' || name || ' ' || largest.scope and ${READY} offset 0) p
    union all
    select from unnest(_throttles) as name cross join lateral (
      select from onceward.pending
      where ${throttledFrom(`name || ' ' || largest.scope || chr(10)`, `name || ' ' || largest.scope || chr(11)`)} offset 0) p
    limit ${RECOUNTED_ROWS}) counted`;

const ofKind = (kind: string): string => `coalesce(sum(count) filter (where kind = '${kind}'), 0)`;

/** Counts the requests whose time has come, by what they wait for and by scope. It gives a `WaitingCounts`. */
export const measureBacklogFunction = indexedFunction(
  'measure_backlog',
  `(_app text) returns json language plpgsql stable as $$
declare
  _pages float8 := pg_relation_size('onceward.pending') / current_setting('block_size')::float8;
  _share float8 := least(1, ${SAMPLED_PAGES} / greatest(_pages, 1));
  _one_in integer := case when _share < 1 then ${ONE_ROW_IN} else 1 end;
  _has_pauses boolean := exists (select from onceward.pauses where app = _app);
  _running bigint[] := ${runningUnclaimed('_app')};
  _commands text[] := ${pendingCommands('_app')};
  _throttles text[] := ${WAITED_FOR_THROTTLES};
  _served text[] := array(
    select name from unnest(_throttles) as waited (name)
    where exists (select from onceward.workers where app = _app and waited.name = any(throttles) and ${LIVE}));
begin
  return (
    with listed as materialized (${LISTED}),
    large as materialized (select part from listed group by part having count(*) > ${EXACT_PER_PART}),
    lines as (
      select part, command, scope, throttled_by, case when entity is not null and part ^@ 'ready ' then line end as line,
        count(*) filter (where not is_sample) as seen, count(*) filter (where is_sample) * _one_in / _share as guessed,
        min(ready_at) as since
      from (select *, false as is_sample from listed union all select *, true from (${SAMPLED}) sampled) both_ways
      group by 1, 2, 3, 4, 5),
    alike as (
      select part, command, scope, coalesce(lines.throttled_by, head.throttled_by) as throttled_by, head.suspended,
        head.paused as head_paused, sum(seen) as seen, sum(guessed) as guessed, min(greatest(since, head.woke_at)) as since
      from lines left join lateral (${HEAD}) head on true group by 1, 2, 3, 4, 5, 6),
    judged as materialized (
      select part, scope, seen, guessed, since, throttle, _share < 1 and part in (select part from large) as estimated,
        case when part ^@ 'paused ' or (part ^@ 'throttled ' and ${paused('alike')}) then 'paused'
          when suspended then 'behindSuspended' when head_paused then 'paused'
          when throttle is not null then 'throttled' else 'backlog' end as kind
      from alike cross join lateral (
        select coalesce(throttled_by, case when _served <> '{}' then (${THROTTLE_AHEAD}) end) as throttle offset 0) waited),
    totals as (
      select kind, throttle, round(greatest(sum(seen), sum(guessed))) as count, bool_or(estimated) as estimated,
        ${asMs('min(since)')} as "oldestAt"
      from judged group by part, kind, throttle),
    largest as (
      select scope, sum(count) as total, ${ofKind('backlog')} as backlog, ${ofKind('throttled')} as throttled,
        ${ofKind('paused')} as paused, min(since) filter (where kind = 'backlog') as since, bool_or(estimated) as estimated
      from (
        select scope, kind, greatest(sum(seen), sum(guessed)) as count, min(since) as since, bool_or(estimated) as estimated
        from judged where kind <> 'behindSuspended' group by part, scope, kind) counted
      group by scope order by total desc, scope limit ${2 * LISTED_SCOPES}),
    scopes as (
      select scope, round(backlog * scale) as backlog, round(throttled * scale) as throttled,
        round(paused * scale) as paused, ${asMs('since')} as "oldestAt", estimated
      from largest cross join lateral (
        select case when rows_found < ${RECOUNTED_ROWS} then least(1, rows_found / total) else 1 end as scale
        from (select case when estimated then (${RECOUNT}) end as rows_found offset 0) recounted) scaled
      order by total * scale desc, scope limit ${LISTED_SCOPES})
    select json_build_object(
      'totals', array(select to_json(totals) from totals), 'scopes', array(select to_json(scopes) from scopes)));
end
$$`,
);

export interface WaitingTotal {
  kind: 'backlog' | 'behindSuspended' | 'throttled' | 'paused';
  throttle: string | null;
  count: number;
  estimated: boolean;
  oldestAt: number;
}

export interface WaitingCounts {
  /** A kind may have several, which add up. */
  totals: WaitingTotal[];
  scopes: (Omit<ScopeBacklog, 'oldestAt'> & { oldestAt: number | null })[];
}

export async function countWaiting(on: Queryable, app: string): Promise<WaitingCounts> {
  const text = `select ${measureBacklogFunction.name}($1)::text as counts`;
  const [row] = await queryRows<{ counts: string }>(on, text, [app]);
  return JSON.parse(row?.counts as string);
}

/** SQL for the size of the backlog. It takes an expression for the app. */
export function backlogCount(app: string): string {
  return `(
    select ${ofKind('backlog')}
    from json_to_recordset(${measureBacklogFunction.name}(${app}) -> 'totals') as total (kind text, count numeric))`;
}
