import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { plainArray, queryRows } from '../adapters/postgres/sql.js';
import type { Throttle } from '../define/definition.js';
import { LIVE, olderWorkers } from '../execute/older-workers-sql.js';
import type { Line } from '../request/identity.js';
import { lockHeads } from './due-sql.js';
import { isPaused } from './pauses-sql.js';
import type { LineName } from './ready-line.js';

/** The key of the index `pending_throttled`. A statement must also say that `throttled_by` is not null. */
export const THROTTLED_KEY = `(app || ' ' || throttled_by || ' ' || scope || chr(10) || command)`;

const MOST_STEPS = 256;
// Whoever checks the limit reads a clock in whole milliseconds.
const MARGIN_MS = 2;

const ms = (count: string): string => `${count} * interval '1 ms'`;

/**
 * When each of the next `_wanted` turns of a throttle could start. It gives fewer if the concurrency allows no more.
 * A turn starts once all but `_count - 1` of the earlier ones have stopped counting, so that no span holds more than `_count`.
 */
export const turnTimesFunction = indexedFunction(
  'turn_times',
  `(_app text, _throttle text, _part text, _count integer, _concurrency integer, _wanted integer, _now timestamptz)
returns timestamptz[] language plpgsql stable as $$
declare
  _ends timestamptz[];
  _running integer;
  _paused_until timestamptz;
begin
  select coalesce(array_agg(counts_until order by counts_until) filter (where counts_until > _now), '{}'),
    count(*) filter (where runs_until > _now), max(paused_until)
  into _ends, _running, _paused_until
  from onceward.turns where app = _app and throttle = _throttle and scope = _part;
  return array(
    select greatest(_now, _paused_until, _ends[cardinality(_ends) - _count + next])
    from generate_series(1, least(_wanted, _count, _concurrency - _running)) next);
end
$$`,
);

const timesOf = (wanted: string): string =>
  `${turnTimesFunction.name}(_app, _throttle, _part, _count, _concurrency, ${wanted}, _now)`;
const within = (aheadMs: string): string => `array(select at from unnest(_times) at where at <= _now + ${ms(aheadMs)})`;
const msUntil = (time: string): string => `date_part('epoch', ${time} - _now) * 1000`;

// Until its worker says when it really started, a turn counts as if it started at the last moment at which it may.
const GRANT = `
  with made as materialized (select gen_random_uuid() as id, at, rank from unnest(_times) with ordinality as t (at, rank)),
  stored as (
    insert into onceward.turns (id, app, throttle, scope, counts_until, runs_until)
    select id, _app, _throttle, _part, at + ${ms('_stale_ms')} + _span,
      case when _concurrency is not null then at + ${ms('_lease_ms')} end
    from made)
  select coalesce(jsonb_agg(
    jsonb_build_object('id', id, 'part', _part, 'inMs', ${msUntil('at')}) || coalesce(_woken -> (rank::int - 1), '{}')
    order by rank), '[]')
  into _made from made`;

/**
 * One worker's dealings with one throttle, under the throttle's lock: it reports on the turns that it holds, asks for
 * turns for runs that are under way, and wakes requests that wait in Postgres, one scope after another.
 */
export const takeTurnsFunction = indexedFunction(
  'take_turns',
  `(_app text, _throttle text, _count integer, _per_ms float8, _concurrency integer, _per_scope boolean,
  _stale_ms float8, _lease_ms float8, _ahead_ms float8, _reports jsonb, _asks jsonb,
  _commands text[], _rooms integer[], _most_woken integer, _after text)
returns jsonb language plpgsql as $$
declare
  _prefix text := _app || ' ' || _throttle || ' ';
  _end text := _app || ' ' || _throttle || '!';
  _span interval := ${ms(`(_per_ms + ${MARGIN_MS})`)};
  _now timestamptz;
  _older text;
  _ask record;
  _part text;
  _scope text;
  _key text;
  _seen text;
  _keys text[] := '{}';
  _complete boolean;
  _command integer;
  _wrapped boolean := _after is null;
  _times timestamptz[];
  _shared timestamptz[];
  _next timestamptz;
  _left integer := _most_woken;
  _portion integer;
  _woken jsonb;
  _made jsonb;
  _answers jsonb := '[]';
  _all_woken jsonb := '[]';
  _waiting boolean;
begin
  perform pg_advisory_xact_lock(hashtext('onceward.turns'), hashtext(_prefix));
  _now := clock_timestamp();
  -- A call that is still running counts again, even if its row has lapsed during an outage.
  insert into onceward.turns as old (id, app, throttle, scope, counts_until, runs_until, paused_until)
  select id, _app, _throttle, part,
    case when "startedAgoMs" is not null then _now - ${ms('"startedAgoMs"')} + _span
      when not ended then (
        select counts_until from onceward.turns t where (t.app, t.throttle, t.scope, t.id) = (_app, _throttle, part, report.id))
      end,
    case when _concurrency is not null and not ended then _now + ${ms('_lease_ms')} end, _now + ${ms('"pauseMs"')}
  from jsonb_to_recordset(_reports) as report (id uuid, part text, "startedAgoMs" float8, ended boolean, "pauseMs" float8)
  on conflict (app, throttle, scope, id) do update
  set (counts_until, runs_until, paused_until) = (excluded.counts_until, excluded.runs_until, excluded.paused_until);
  delete from onceward.turns where app = _app and throttle = _throttle
    and scope = any(array(select distinct report ->> 'part' from jsonb_array_elements(_reports) report))
    and coalesce(greatest(counts_until, runs_until, paused_until) <= _now, true);

  _waiting := exists (
    select from onceward.pending where ${THROTTLED_KEY} >= _prefix and ${THROTTLED_KEY} < _end and throttled_by is not null);
  if _waiting or _asks <> '[]' then
    select name into _older from ${olderWorkers('_app')} limit 1;
  end if;

  for _ask in select * from jsonb_to_recordset(_asks) as ask (part text, count integer, ahead boolean) loop
    _part := _ask.part;
    _times := ${timesOf('_ask.count')};
    _next := (select min(at) from unnest(_times) at where at > _now);
    _times := case
      when _older is not null then '{}'
      -- Those that wait in Postgres are woken this far ahead of their turns, so it must look further to pass them.
      when _ask.ahead then ${within('2 * _ahead_ms')}
      when _waiting and (not _per_scope or exists (
        select from onceward.pending where throttled_by is not null
          and ${THROTTLED_KEY} >= _prefix || _part || chr(10) and ${THROTTLED_KEY} < _prefix || _part || chr(11))) then '{}'
      else ${within('0')} end;
    ${GRANT};
    _answers := _answers || jsonb_build_object('turns', _made, 'nextInMs', ${msUntil('_next')});
  end loop;

  _next := null;
  if _waiting and _older is null and _left > 0 and not _per_scope then
    _part := '';
    _times := ${timesOf('_left')};
    _shared := ${within('_ahead_ms')};
    _next := _times[cardinality(_shared) + 1];
    _left := cardinality(_shared);
  end if;
  if _waiting and _older is null and _left > 0 then
    _key := _prefix || _after;
    for _step in 1..${MOST_STEPS} loop
      select ${THROTTLED_KEY} into _key from onceward.pending
      where ${THROTTLED_KEY} >= coalesce(_key || chr(1), _prefix) and ${THROTTLED_KEY} < _end and throttled_by is not null
      order by 1 limit 1;
      _complete := _wrapped and (_key is null or (_key collate "C" > _prefix || _after) is true);
      exit when _complete;
      _wrapped := _wrapped or _key is null;
      continue when _key is null;
      _seen := _key;
      _scope := split_part(substr(_key, length(_prefix) + 1), chr(10), 1);
      continue when split_part(_key, chr(10), 2) <> all(_commands)
        or ${isPaused('_app', 'split_part(_key, chr(10), 2)', '_scope')};
      _keys := _keys || _key;
    end loop;
    -- It has not seen them all, so the next round must not be put off.
    if not _complete then _next := _now; end if;
    _portion := ceil(_left::float8 / greatest(cardinality(_keys), 1));
    foreach _key in array _keys loop
      exit when _left = 0;
      _after := substr(_key, length(_prefix) + 1);
      _scope := split_part(_after, chr(10), 1);
      _command := array_position(_commands, split_part(_after, chr(10), 2));
      if _per_scope then
        _part := _scope;
        _times := ${timesOf('least(_portion, _left)')};
        _shared := ${within('_ahead_ms')};
        _next := least(_next, _times[cardinality(_shared) + 1]);
      end if;
      continue when cardinality(_shared) = 0;
      with woken as (
        update onceward.pending set throttled_by = null, ready_at = now(), due_at = _now + ${ms('_lease_ms')}
        where seq = any(array(
          select seq from onceward.pending where ${THROTTLED_KEY} = _key and throttled_by is not null
          order by seq limit least(_portion, _rooms[_command], cardinality(_shared)) for update skip locked))
        returning seq, line, command, scope, untried is false or crashes > 0 as tried)
      select coalesce(jsonb_agg(
        jsonb_build_object('line', line::text, 'command', command, 'scope', scope, 'tried', tried) order by seq), '[]')
      into _woken from woken;
      _times := _shared[:jsonb_array_length(_woken)];
      _shared := _shared[cardinality(_times) + 1:];
      _left := _left - cardinality(_times);
      _rooms[_command] := _rooms[_command] - cardinality(_times);
      ${GRANT};
      _all_woken := _all_woken || _made;
    end loop;
    if _left > 0 and not _complete then _after := substr(_seen, length(_prefix) + 1); end if;
  end if;
  return jsonb_build_object('answers', _answers, 'woken', _all_woken, 'waiting', _waiting, 'after', _after,
    'nextInMs', ${msUntil('_next')}, 'olderWorker', _older);
end
$$`,
);

export interface TurnReport {
  id: string;
  /** The scope whose part of the throttle it is of. It is empty unless the throttle is counted by scope. */
  part: string;
  /** It may be too short, and is never too long. */
  startedAgoMs: number | undefined;
  ended: boolean;
  pauseMs: number | undefined;
}

export interface TurnAsk {
  part: string;
  count: number;
  ahead: boolean;
}

export interface Round {
  reports: TurnReport[];
  asks: TurnAsk[];
  /** How many waiting requests of each command this worker has room for, and how many it takes in all. */
  rooms: Map<string, number>;
  mostWoken: number;
  /** Where the last search for waiting requests ended. */
  after: string | null;
  staleMs: number;
  leaseMs: number;
  aheadMs: number;
}

export interface Grant extends Pick<TurnReport, 'id' | 'part'> {
  /** It may not start before this. */
  inMs: number;
}

export interface RoundResult {
  /** One for each ask. */
  answers: { turns: Grant[]; nextInMs: number | null }[];
  /** `tried` says that an earlier run of the request may have died. */
  woken: (Grant & LineName & { tried: boolean })[];
  /** Whether any request waited in Postgres. */
  waiting: boolean;
  after: string | null;
  /** The time until the next turn that was too far off to be given. */
  nextInMs: number | null;
  /** A live worker of a release that knows no throttles. No turn is given while there is one. */
  olderWorker: string | null;
}

export async function takeTurns(on: Queryable, app: string, throttle: Throttle, round: Round): Promise<RoundResult> {
  const { name, rate, concurrency, perScope } = throttle;
  const [row] = await queryRows<{ result: string }>(
    on,
    `select ${takeTurnsFunction.name}($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) as result`,
    [
      ...[app, name, rate?.count, rate?.perMs, concurrency, perScope, round.staleMs, round.leaseMs, round.aheadMs],
      ...[
        JSON.stringify(round.reports),
        JSON.stringify(round.asks),
        [...round.rooms.keys()],
        [...round.rooms.values()],
        round.mostWoken,
        round.after,
      ],
    ],
  );
  return JSON.parse(row?.result as string);
}

/** Has the first requests of these lines wait for the throttle, where they are ready requests of its commands. */
export async function throttleHeads(on: Queryable, throttle: string, commands: string[], lines: Line[]): Promise<void> {
  const isReady = `status = 'queued' and ready_at <= now() and due_at is not null and command = any($3)`;
  await queryRows(
    on,
    `update onceward.pending set throttled_by = $1, due_at = null where seq = any(${lockHeads('$2::bigint[]', isReady)})`,
    [throttle, plainArray(lines, String), commands],
  );
}

export const tidyThrottlesFunction = indexedFunction(
  'tidy_throttles',
  `(_app text, _most integer) returns integer language plpgsql as $$
declare
  _name text;
  _freed integer := 0;
begin
  delete from onceward.turns where (app, throttle, scope, id) in (
    select app, throttle, scope, id from onceward.turns
    where app = _app and coalesce(greatest(counts_until, runs_until, paused_until) <= now(), true) for update skip locked);
  loop
    select throttled_by into _name from onceward.pending
    where ${THROTTLED_KEY} >= _app || ' ' || coalesce(_name || '!', '') and ${THROTTLED_KEY} < _app || '!'
      and throttled_by is not null
    order by ${THROTTLED_KEY} limit 1;
    exit when _name is null or _freed > 0;
    continue when exists (select from onceward.workers where app = _app and _name = any(throttles) and ${LIVE});
    update onceward.pending set throttled_by = null, due_at = ready_at where seq = any(array(
      select seq from onceward.pending where throttled_by is not null
        and ${THROTTLED_KEY} >= _app || ' ' || _name || ' ' and ${THROTTLED_KEY} < _app || ' ' || _name || '!'
      limit _most for update skip locked));
    get diagnostics _freed = row_count;
  end loop;
  return _freed;
end
$$`,
);

/** Removes turns that count no more, and frees up to `most` requests whose throttle no live worker has. Gives their number. */
export async function tidyThrottles(on: Queryable, app: string, most: number): Promise<number> {
  const [row] = await queryRows<{ freed: number }>(on, `select ${tidyThrottlesFunction.name}($1, $2) as freed`, [
    app,
    most,
  ]);
  return row?.freed ?? 0;
}
