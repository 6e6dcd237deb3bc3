import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import type { Throttle } from '../define/definition.js';
import type { ThrottleUse } from '../define/overview.js';
import { THROTTLED_KEY, turnTimesFunction } from '../schedule/turns-sql.js';

// One scope's part holds at most about 10,000 turns, so only a throttle that is counted by scope can have more than this.
const MOST_TURNS = 30_000;
const MOST_AHEAD = 10_000;

const USE = `
  select name, coalesce(max(turns), 0)::int as turns, coalesce(max(running), 0)::int as running,
    ${asMs('max(paused_until)')} as "pausedUntil", coalesce(sum(found), 0) >= ${MOST_TURNS} as estimated
  from unnest($2::text[]) as name left join lateral (
    select count(*) as found, count(*) filter (where counts_until > now()) as turns,
      count(*) filter (where runs_until > now()) as running,
      max(paused_until) filter (where paused_until > now()) as paused_until
    from (select * from onceward.turns where app = $1 and throttle = name limit ${MOST_TURNS}) own group by scope) parts on true
  group by name order by name`;

export async function readThrottleUse(on: Queryable, app: App): Promise<Omit<ThrottleUse, 'waiting'>[]> {
  if (app.throttles.size === 0) return [];
  type Row = { name: string; turns: number; running: number; pausedUntil: number | null; estimated: boolean };
  const rows = await queryRows<Row>(on, USE, [app.name, [...app.throttles.keys()]]);
  return rows.map(({ name, turns, running, pausedUntil, estimated }) => {
    const { rate, concurrency, perScope } = app.throttles.get(name) as Throttle;
    return {
      name,
      perScope,
      // A turn is given a moment before the one that it follows stops counting.
      rate: rate ? { ...rate, used: Math.min(turns, rate.count) } : null,
      concurrency: concurrency === undefined ? null : { limit: concurrency, running },
      pausedUntil: pausedUntil === null ? null : new Date(pausedUntil),
      estimated,
    };
  });
}

export interface TurnOutlook {
  /** How many requests of the same scope and command wait ahead of this one. */
  ahead: number;
  /** The soonest that its turn can come. It is null if that depends on when running work ends. */
  at: number | null;
}

/** Each turn is followed by another a span later, so a request far back has one of the next turns plus whole spans. */
export async function readTurnOutlook(
  on: Queryable,
  seq: string,
  throttle: Pick<Throttle, 'name' | 'rate' | 'perScope'>,
): Promise<TurnOutlook> {
  const { name, rate, perScope } = throttle;
  const [row] = await queryRows<TurnOutlook>(
    on,
    `select ahead, ${asMs('turn')} + coalesce(ahead / $4::int * $5::float8, 0) as at
     from (select app as own_app, scope as own_scope, command as own_command from onceward.pending where seq = $1) p,
       lateral (select count(*)::int as ahead from (
         select from onceward.pending where throttled_by is not null and seq < $1
           and ${THROTTLED_KEY} = own_app || ' ' || $2::text || ' ' || own_scope || chr(10) || own_command
         limit ${MOST_AHEAD}) counted) queue,
       lateral (select coalesce(ahead % $4 + 1, 1) as nth) own,
       lateral (select (${turnTimesFunction.name}(
         own_app, $2, case when $3 then own_scope else '' end, $4, null, nth, now()))[nth] as turn) next`,
    [seq, name, perScope, rate?.count, rate?.perMs],
  );
  const { ahead = 0, at = null } = row ?? {};
  return { ahead, at: rate ? at : null };
}
