import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import type { LineHead, Standing } from '../define/overview.js';
import { LIVE } from '../execute/older-workers-sql.js';
import { isPaused } from '../schedule/pauses-sql.js';
import { SCOPE_KEY } from '../schedule/scopes-sql.js';
import { activityOf } from './activity-sql.js';
import { listPauses } from './pauses-sql.js';
import { countActive, countLater } from './pending-counts-sql.js';
import { readThrottleUse } from './throttle-use-sql.js';
import { countWaiting, type WaitingTotal } from './waiting-counts-sql.js';

const LISTED_PAUSES = 100;

export async function readCurrentCounts(on: Queryable, definition: App): Promise<Omit<Standing, 'sinks'>> {
  const app = definition.name;
  const [[general], { totals, scopes }, throttles, pauses, active, later, workers] = await Promise.all([
    queryRows<{ at: number; quarantined: number; pauseCount: number }>(
      on,
      `select ${asMs('now()')} as at, count(*)::int as quarantined,
         (select count(*)::int from onceward.pauses where app = $1) as "pauseCount"
       from onceward.quarantine where app = $1 and state = 'waiting'`,
      [app],
    ),
    countWaiting(on, app),
    readThrottleUse(on, definition),
    listPauses(on, app, { limit: LISTED_PAUSES }),
    countActive(on, app),
    countLater(on, app),
    queryRows<{ name: string; commands: string; startedAt: number; seenAt: number }>(
      on,
      `select name, to_json(commands) as commands, ${asMs('started_at')} as "startedAt", ${asMs('seen_at')} as "seenAt"
       from onceward.workers where app = $1 and ${LIVE} order by started_at`,
      [app],
    ),
  ]);
  const { at, quarantined, pauseCount } = general as NonNullable<typeof general>;
  const of = (kind: WaitingTotal['kind']): WaitingTotal[] => totals.filter((total) => total.kind === kind);
  const [backlog, behindSuspended] = [sum(of('backlog')), sum(of('behindSuspended'))];
  const oldestAt = backlog.count > 0 ? new Date(Math.min(...of('backlog').map((total) => total.oldestAt))) : null;
  return {
    at: new Date(at),
    backlog: { count: backlog.count, oldestAt },
    backlogEstimated: backlog.estimated || behindSuspended.estimated,
    behindSuspended: behindSuspended.count,
    throttled: sum(of('throttled')),
    paused: sum(of('paused')),
    scopes: scopes.map((scope) => ({ ...scope, oldestAt: scope.oldestAt === null ? null : new Date(scope.oldestAt) })),
    throttles: throttles.map((use) => {
      const { count, estimated } = sum(of('throttled').filter(({ throttle }) => throttle === use.name));
      return { ...use, waiting: count, estimated: estimated || use.estimated };
    }),
    pauses: { items: pauses.items, total: Math.max(pauseCount, pauses.items.length) },
    ...later,
    ...active,
    quarantined,
    workers: workers.map(({ name, commands, startedAt, seenAt }) => {
      return { name, commands: JSON.parse(commands), startedAt: new Date(startedAt), seenAt: new Date(seenAt) };
    }),
  };
}

function sum(totals: WaitingTotal[]): { count: number; estimated: boolean } {
  return {
    count: totals.reduce((all, { count }) => all + count, 0),
    estimated: totals.some(({ estimated }) => estimated),
  };
}

export interface QueuePosition {
  throttledBy: string | null;
  readyAt: number;
  readyInMs: number;
  ready: boolean;
  inLine: boolean;
  /** Nothing has been written to it since it was recorded with a time to run at. */
  delayed: boolean;
  /** When a live worker that has its command last reported. */
  workerSeenAt: number | null;
  ahead: number;
  head: LineHead | null;
  /** JSON text. */
  workflowState: string | null;
}

/** What stands between a queued request and its next run. */
export async function readQueuePosition(on: Queryable, seq: string): Promise<QueuePosition | undefined> {
  const AHEAD = 'from onceward.pending where line = p.line and place < p.place order by place';
  const [row] = await queryRows<Omit<QueuePosition, 'head'> & { head: string | null }>(
    on,
    `select ${asMs('ready_at')} as "readyAt", ready_at <= now() as ready, place is not null as "inLine", delayed,
       ${asMs('ready_at - now()')} as "readyInMs", workflow_state as "workflowState", throttled_by as "throttledBy",
       (select ${asMs('max(seen_at)')} from onceward.workers w
        where w.app = p.app and p.command = any(commands) and ${LIVE}) as "workerSeenAt",
       (select count(*)::int from (select ${AHEAD} limit 1000) counted) as ahead,
       (select json_strip_nulls(json_build_object(
          'requestId', request_id, 'command', command, 'status', status, 'suspendedAt', suspended_on,
          'activity', ${activityOf('pending', 'pending.app')},
          'throttledBy', throttled_by,
          'paused', nullif(status = 'queued' and ${isPaused('pending.app', 'pending.command', 'pending.scope')}, false)))
        ${AHEAD} limit 1) as head
     from onceward.pending p where seq = $1`,
    [seq],
  );
  return row && { ...row, head: JSON.parse(row.head ?? 'null') };
}

// It steps from one scope to the next in the index, so that the size of no scope's backlog matters.
const OTHER_SCOPE_IS_DUE = `exists (
  with recursive scopes (key, name, first_due_at) as (
    select prefix collate "C", null::text collate "C", null::timestamptz
    union all
    select next.* from scopes cross join lateral (
      select ${SCOPE_KEY}, scope, due_at from onceward.pending
      where ${SCOPE_KEY} >= key || case when name is null then ' ' else chr(1) end and ${SCOPE_KEY} < prefix || '!'
        and due_at is not null
      order by 1, 3 limit 1) next)
  select from (select * from scopes limit 1000) seen
  where name <> own_scope and first_due_at <= now() and not ${isPaused('own_app', 'own_command', 'name')})`;

/** How many due requests of its scope are ahead of a ready one. It gives undefined unless other scopes have due requests too. */
export async function countAheadInScope(on: Queryable, seq: string): Promise<number | undefined> {
  const [row] = await queryRows<{ ahead: number }>(
    on,
    `select (select count(*)::int from (
       select from onceward.pending
       where ${SCOPE_KEY} = prefix || ' ' || own_scope and due_at <= least(own_due_at, now()) and seq <> $1
       limit 1000) counted) as ahead
     from (
       select app as own_app, command as own_command, scope as own_scope, due_at as own_due_at, app || ' ' || command as prefix
       from onceward.pending where seq = $1) p
     where ${OTHER_SCOPE_IS_DUE}`,
    [seq],
  );
  return row?.ahead;
}
