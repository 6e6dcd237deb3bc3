import type { Queryable } from '../adapters/postgres/driver.js';
import { sqlFunction } from '../adapters/postgres/functions.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import { isPaused } from '../schedule/pauses-sql.js';
import { turnTimesFunction } from '../schedule/turns-sql.js';

export interface Upcoming {
  seq: string;
  command: string;
  scope: string;
  requestId: string;
  /** Whether it is running, or could be. */
  busy: boolean;
  /** Whether the sweeper would take it now, or would act on a notice. */
  due: boolean;
  /** For a request that waits for a throttle, it is the time until the next turn. */
  readyInMs: number;
  throttled: boolean;
  /** Whether a pause keeps it from running, so that no skip would help it. */
  paused: boolean;
  /** The step at which it is suspended, and that step's kind. Both are null unless it is. */
  step: string | null;
  waitsFor: 'sleep' | 'signal' | 'children' | null;
}

// A throttle has no next turn while its concurrency is used up. Only the end of other work changes that, and no skip.
const NEXT_TURN = `(
  select (${turnTimesFunction.name}(
    app, name, case when "perScope" then scope else '' end, (rate ->> 'count')::int, concurrency, 1, now()))[1]
  from json_to_recordset(_throttles) as throttle (name text, rate json, concurrency int, "perScope" boolean)
  where name = throttled_by)`;

const UPCOMING = `
  select seq::text, command, scope, request_id as "requestId", suspended_on as step,
    (select kind from onceward.steps where (seq, name) = (p.seq, suspended_on)) as "waitsFor",
    status = 'running' or (runs_at <= now() and not paused) or noticed as busy,
    (due_at <= now() or throttled_by is not null) or noticed as due,
    ${asMs('runs_at - now()')} as "readyInMs", throttled_by is not null as throttled, paused
  from onceward.pending p,
    lateral (select suspended_on is not null and exists (select from onceward.notices) as noticed) notices,
    lateral (select greatest(ready_at, ${NEXT_TURN}) as runs_at, ${isPaused('p.app', 'p.command', 'p.scope')} as paused) held
  where status <> 'parked' and if_lost is null
    and not exists (select from onceward.pending ahead where ahead.line = p.line and ahead.place < p.place)
  order by p.seq`;

export const upcomingFunction = sqlFunction(
  'kit_upcoming',
  `(_throttles json) returns json language plpgsql as $$
begin
  return (select json_agg(upcoming) from (${UPCOMING}) upcoming);
end
$$`,
);

/**
 * Reads the requests that wait only for their time, a signal, their children, a turn, a pause's end or a worker. That
 * leaves out parked requests, those behind another in their line, and guards. While there is a notice, every suspended
 * one counts as busy.
 */
export async function readUpcoming(on: Queryable, app: App): Promise<Upcoming[]> {
  const text = `select ${upcomingFunction.name}($1)::text as rows`;
  const [read] = await queryRows<{ rows: string | null }>(on, text, [JSON.stringify([...app.throttles.values()])]);
  return JSON.parse(read?.rows ?? '[]');
}
