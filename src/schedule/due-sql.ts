import type { QueryConfig } from 'pg';
import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { inMs, plainArray, queryRows, statement } from '../adapters/postgres/sql.js';
import type { Line } from '../request/identity.js';
import type { Portion } from './policy.js';
import type { LineName } from './ready-line.js';
import { SCOPE_KEY } from './scopes-sql.js';

export interface Sweep {
  portions: Portion[];
  /** How many more rows to look at in each portion, to get past requests that only wait behind others. */
  extraRows: number;
  leaseMs: number;
}

export interface DueRequest extends LineName {
  /** It has a request ahead of it, whose exit will wake it. */
  follower: boolean;
  /** No run of it can have died. */
  untried: boolean;
  /** Whether its scope may have more of its command due. */
  more: boolean;
}

// A follower is put off under the row lock of a request ahead of it. That request therefore leaves the line later,
// sees that the follower was put off, and makes it due again. The hour is only a safety net. Nothing here waits for a lock.
// The counts in backlog-sql.ts look no further ahead than that hour.
export const takeDueFunction = indexedFunction(
  'take_due',
  `(_app text, _commands text[], _scopes text[], _rooms integer[], _extra_rows integer, _lease_ms float8)
returns table (line bigint, command text, scope text, follower boolean, untried boolean, more boolean)
language plpgsql as $$
#variable_conflict use_column
declare
  _seqs bigint[];
  _by_seq jsonb;
begin
  with due as materialized (
    select p.*, asked.room, asked.portion
    from unnest(_commands, _scopes, _rooms) with ordinality as asked (wanted, owner, room, portion)
    cross join lateral (
      select seq, line, place, due_at, untried from onceward.pending
      where ${SCOPE_KEY} = _app || ' ' || wanted || ' ' || owner and due_at <= now()
      order by due_at, seq limit asked.room + _extra_rows + 1 for update skip locked) p
  ), judged as materialized (
    select *, (
      select true from onceward.pending ahead where ahead.line = due.line and ahead.place < due.place
      order by ahead.place limit 1 for share skip locked) is not null as follower
    from due
  ), chosen as materialized (
    select seq, follower, untried, more, coalesce(place, nextval('onceward.arrival')) as place
    from (
      select *, row_number() over (partition by portion, follower order by due_at, seq) as rank,
        count(*) over (partition by portion) > room as more
      from judged order by due_at, seq) ranked
    where follower or rank <= room)
  select array_agg(seq), jsonb_object_agg(seq, jsonb_build_array(follower, place, untried is true, more))
  into _seqs, _by_seq from chosen;

  return query
  with taken as (
    update onceward.pending p
    set untried = false, place = (_by_seq -> p.seq::text ->> 1)::bigint,
      due_at = case when (_by_seq -> p.seq::text ->> 0)::boolean then now() + interval '1 hour' else ${inMs('_lease_ms')} end
    where seq = any(_seqs) returning line, command, scope, ready_at, seq, _by_seq -> p.seq::text as own)
  select line, command::text, scope::text, (own ->> 0)::boolean, (own ->> 2)::boolean, (own ->> 3)::boolean
  from taken order by ready_at, seq;
end
$$`,
);

// The commit is not waited for. If a crash loses it, the requests are only found again.
const SWEEP = `select *, set_config('synchronous_commit', 'off', true) from ${takeDueFunction.name}($1, $2, $3, $4, $5, $6)`;

/** Takes due requests, hiding them from other sweepers for a lease. Those that stood aside rejoin at the back. */
export function takeDue(on: Queryable, app: string, { portions, extraRows, leaseMs }: Sweep): Promise<DueRequest[]> {
  return queryRows<DueRequest>(on, SWEEP, [
    app,
    portions.map(({ command }) => command),
    portions.map(({ scope }) => scope),
    plainArray(portions, ({ lines }) => lines),
    extraRows,
    leaseMs,
  ]);
}

/** SQL for the numbers of the first requests of `lines` that meet `condition` and that nobody has locked. */
export function lockHeads(lines: string, condition: string): string {
  return `array(
    select seq from onceward.pending where seq = any(array(
      select head.seq from unnest(${lines}) as asked (line) cross join lateral (
        select seq from onceward.pending where line = asked.line and place is not null order by place limit 1) head))
      and ${condition} for update skip locked)`;
}

export const leaveHeadsFunction = indexedFunction(
  'leave_heads',
  `(_lines bigint[]) returns void language plpgsql as $$
begin
  update onceward.pending set due_at = ready_at, untried = coalesce(untried, true)
  where seq = any(${lockHeads('_lines', 'due_at > ready_at')});
  -- If a crash loses this, the requests come due by themselves within a lease.
  perform set_config('synchronous_commit', 'off', true);
end
$$`,
);

/** Makes due the first requests of lines that a worker had no room for. Each is due since it was ready, so the oldest goes first. */
export function leaveHeads(lines: Line[]): QueryConfig {
  return statement(`select ${leaveHeadsFunction.name}($1)`, [plainArray(lines, String)]);
}

/** Puts one request that stood aside back in its line, if its time has come. With `unthrottle`, it may ask for a turn again. */
export async function rejoin(on: Queryable, seq: string, unthrottle: boolean): Promise<void> {
  await queryRows(
    on,
    `update onceward.pending
     set place = coalesce(place, nextval('onceward.arrival')), throttled_by = null, due_at = coalesce(due_at, now())
     where seq = (
       select seq from onceward.pending
       where seq = $1 and (place is null or ($2 and throttled_by is not null)) and status = 'queued' and ready_at <= now()
       for update skip locked)`,
    [seq, unthrottle],
  );
}
