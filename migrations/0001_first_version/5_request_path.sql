-- The statements that every request passes through. Planning them costs more than running them, and a function
-- keeps its plans where a prepared statement cannot: behind a pooler. Their settings are at the end of this file.

-- Gives each request's number, or null where its id was taken. The arrays hold one member for each request.
create function onceward.record_requests(
  _app text, _scopes text[], _ids text[], _commands text[], _inputs text[], _fingerprints text[], _lines bigint[],
  _entities text[], _entities_known boolean[], _due_in_ms float8[], _run_at timestamptz[], _traces text[],
  _if_lost text[], _fences uuid[], _usual_fence uuid
) returns bigint[] language plpgsql as $$
declare
  _seqs bigint[] := array(select nextval('onceward.arrival') from generate_series(1, cardinality(_ids)));
  _keyed bigint[];
  _all_new boolean;
begin
  -- Requests are numbered in arrival order, but their keys go in sorted, so that two batches cannot deadlock.
  with keyed as (
    insert into onceward.keys (seq, app, scope, request_id, command, fingerprint)
    select seq, _app, scope, id, command, fingerprint
    from unnest(_seqs, _scopes, _ids, _commands, _fingerprints) as sent (seq, scope, id, command, fingerprint)
    order by id collate "C", scope collate "C", seq
    on conflict do nothing returning seq)
  select array_agg(seq) into _keyed from keyed;
  if _keyed is null then return '{}'; end if;

  _all_new := cardinality(_keyed) = cardinality(_seqs);
  if not _all_new then
    _seqs := array(select case when seq in (select unnest(_keyed)) then seq end from unnest(_seqs) seq);
  end if;
  insert into onceward.pending
    (seq, line, place, ready_at, due_at, status, if_lost, fence, entity_known,
      app, scope, request_id, command, entity, input, delayed, trace)
  select seq, line,
    -- If a rival took one of the keys meanwhile, its number may be later, so the rest take new places behind it.
    case when delayed then null when _all_new then seq else nextval('onceward.arrival') end,
    case when delayed then run_at when if_lost is null then now() else due_at end,
    case when delayed then run_at when if_lost is null then due_at end,
    case when if_lost is null then 'queued' else 'running' end, if_lost, coalesce(fence, _usual_fence), entity_known,
    _app, scope, id, command, entity, input, delayed, trace
  from unnest(_seqs, _scopes, _ids, _commands, _inputs, _lines, _entities, _entities_known, _due_in_ms, _run_at,
      _traces, _if_lost, _fences)
    as sent (seq, scope, id, command, input, line, entity, entity_known, due_in_ms, run_at, trace, if_lost, fence),
    lateral (select (run_at > statement_timestamp()) is true, statement_timestamp() + due_in_ms * interval '1 ms')
      as times (delayed, due_at)
  where seq is not null;
  return _seqs;
end
$$;

-- In these two, each lateral has a limit, which keeps it one probe of an index.
create function onceward.find_requests(_app text, _scopes text[], _ids text[], _kept_ms float8) returns table (
  index integer, seq bigint, command text, fingerprint text, status text, reason text, outcome text, attempts integer,
  line bigint, "createdAt" float8, "finishedAt" float8, "readyInMs" float8, "keptForMs" float8
) language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
  select wanted.index::int, k.seq, k.command, k.fingerprint, coalesce(p.status, f.status), p.reason, f.outcome,
    coalesce(p.attempts + (p.status = 'running')::int, f.attempts, 0), p.line,
    floor(date_part('epoch', k.created_at) * 1000), floor(date_part('epoch', f.finished_at) * 1000), p.ready_in_ms,
    _kept_ms - floor(date_part('epoch', statement_timestamp() - f.finished_at) * 1000)
  from unnest(_scopes, _ids) with ordinality as wanted (scope, id, index)
  cross join lateral (
    select * from onceward.keys where app = _app and scope = wanted.scope and request_id = wanted.id limit 1) k
  left join lateral (select * from onceward.pending_now where seq = k.seq limit 1) p on true
  left join lateral (select * from onceward.finished where seq = k.seq and p.seq is null limit 1) f
    on f.finished_at > statement_timestamp() - _kept_ms * interval '1 ms';
end
$$;

-- For each delivery: its line if it waits to be run, '' if it needs nothing, and null if no such request is known.
create function onceward.recognise_requests(_app text, _scopes text[], _ids text[], _fingerprints text[])
returns text[] language plpgsql stable as $$
begin
  return array(
    select (
      select coalesce((
        select line::text from onceward.pending
        where seq = k.seq and status = 'queued' and ready_at <= statement_timestamp()), '')
      from onceward.keys k
      where app = _app and scope = sent.scope and request_id = sent.id and fingerprint = sent.fingerprint)
    from unnest(_scopes, _ids, _fingerprints) as sent (scope, id, fingerprint));
end
$$;

-- Takes lines until the transaction ends, and gives the first requests of each, locked. A line that somebody
-- else has is given as a row with nothing but its number.
create function onceward.open_lines(_lines bigint[], _limits integer[], _waited_for bigint[])
returns setof onceward.pending_now language plpgsql as $$
declare
  _line bigint;
  _contested bigint[] := '{}';
  _marker onceward.pending_now;
begin
  -- Row locks alone cannot keep a line to one runner: a request that commits late lands ahead of the locked rows.
  -- Waiting locks come first and in order, so they cannot deadlock.
  if cardinality(_waited_for) > 0 then
    foreach _line in array array(select unnest(_waited_for) order by 1) loop
      perform pg_advisory_xact_lock(_line);
    end loop;
  end if;
  foreach _line in array _lines loop
    if not pg_try_advisory_xact_lock(_line) then
      _contested := _contested || _line;
      _marker.line := _line;
      return next _marker;
    end if;
  end loop;
  -- A statement of its own, since it needs a snapshot that was taken after the locks.
  return query
  select p.* from unnest(_lines, _limits) as asked (line, most)
  cross join lateral (
    select * from onceward.pending_now where line = asked.line and place is not null
    order by place limit asked.most for update) p
  where asked.line <> all(_contested);
end
$$;

-- The same for one line, as every handler and step opens. Setting up a join would cost more than the read.
create function onceward.open_line(_line bigint, _limit integer, _wait boolean)
returns setof onceward.pending_now language plpgsql as $$
declare
  _marker onceward.pending_now;
begin
  if _wait then
    perform pg_advisory_xact_lock(_line);
  elsif not pg_try_advisory_xact_lock(_line) then
    _marker.line := _line;
    return next _marker;
    return;
  end if;
  return query
  select * from onceward.pending_now where line = _line and place is not null order by place limit _limit for update;
end
$$;

-- The first request of each line, where a worker could act on it now.
create function onceward.ready_heads(_lines bigint[])
returns table (line bigint, command text, status text, crashes integer) language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
  select head.line, head.command, head.status, head.crashes from unnest(_lines) as asked (line)
  cross join lateral (
    select * from onceward.pending where line = asked.line and place is not null order by place limit 1) head
  where head.due_at is not null and head.ready_at <= now();
end
$$;

-- COMMIT is sent without waiting for the write before it, so only an error can stop it.
create function onceward.expect_rows(actual bigint, expected bigint) returns void language plpgsql as $$
begin
  if actual <> expected then
    raise exception 'A guarded write matched % of % rows', actual, expected using errcode = 'OW001';
  end if;
end
$$;

-- Moves requests to `finished`, and gives the time. If one fence has changed, the transaction cannot commit.
create function onceward.finish_requests(
  _seqs bigint[], _fences uuid[], _statuses text[], _outcomes text[], _attempts integer[]
) returns float8 language plpgsql set enable_nestloop = off as $$
declare
  _count bigint;
begin
  with settled as (
    delete from onceward.pending where seq = any(_seqs)
    returning seq, fence, created_at, app, scope, request_id, command, entity, input)
  insert into onceward.finished
    (seq, created_at, app, scope, request_id, command, entity, input, status, outcome, attempts)
  select seq, created_at, app, scope, request_id, command, entity, input, status, outcome, attempts
  from settled join unnest(_seqs, _fences, _statuses, _outcomes, _attempts)
    as change (seq, fence, status, outcome, attempts) using (seq, fence);
  get diagnostics _count = row_count;
  if _count <> cardinality(_seqs) then perform onceward.expect_rows(_count, cardinality(_seqs)); end if;
  return floor(date_part('epoch', statement_timestamp()) * 1000);
end
$$;

-- The same for one request, as every handler ends. Without the join it takes a fifth less time.
create function onceward.finish_request(_seq bigint, _fence uuid, _status text, _outcome text, _attempts integer)
returns float8 language plpgsql as $$
begin
  with settled as (
    delete from onceward.pending where seq = _seq and fence = _fence
    returning created_at, app, scope, request_id, command, entity, input)
  insert into onceward.finished
    (seq, created_at, app, scope, request_id, command, entity, input, status, outcome, attempts)
  select _seq, *, _status, _outcome, _attempts from settled;
  if not found then perform onceward.expect_rows(0, 1); end if;
  return floor(date_part('epoch', statement_timestamp()) * 1000);
end
$$;

-- Gives requests their next state, under the same guard. `_changes` is keyed by number.
create function onceward.reschedule_requests(_seqs bigint[], _changes jsonb) returns void language plpgsql as $$
declare
  _count bigint;
begin
  with changed as (
    update onceward.pending p
    set (status, reason, ready_at, due_at, place, attempts, crashes, abandons, fence, last_error,
      line, entity, entity_known, if_lost, delayed) = (
      select c.status,
        -- Whatever parks a request, a call in doubt is what the operator must hear of first.
        case when c.reason is not null and exists (
          select from onceward.steps where seq = p.seq and state = 'in_doubt' offset 0)
          then 'in_doubt' else c.reason end,
        next.ready_at, case when c.status <> 'parked' and p.if_lost is null then next.ready_at end,
        c.place, c.attempts, c.crashes, coalesce(c.abandons, p.abandons), c.fence, coalesce(c.error, p.last_error),
        coalesce(c.line, p.line), coalesce(c.entity, p.entity), p.entity_known or c.line is not null,
        coalesce(c."ifLost", p.if_lost), false
      from jsonb_to_record(_changes -> p.seq::text) as c (status text, reason text, ready float8, place bigint,
        attempts int, crashes int, abandons int, fence uuid, error text, line bigint, entity text, "ifLost" text),
        lateral (select statement_timestamp() + c.ready * interval '1 ms') as next (ready_at))
    where seq = any(_seqs) and fence = (_changes -> seq::text ->> 'held')::uuid
    returning seq, status, _changes -> seq::text ->> 'error' as error
  ), noted as (
    insert into onceward.history (seq, event, detail)
    select seq, case status when 'parked' then 'parked' else 'failed' end, error from changed where error is not null)
  select count(*) into _count from changed;
  if _count <> cardinality(_seqs) then perform onceward.expect_rows(_count, cardinality(_seqs)); end if;
end
$$;

-- Writes the steps of the workflows whose fences still match, renews their leases, and gives their claims.
-- A claim is a request's number and fence; `_claims` has them as its keys.
create function onceward.write_steps(_seqs bigint[], _claims jsonb, _lease_ms float8, _steps json)
returns text[] language plpgsql as $$
declare
  _ends_at timestamptz := statement_timestamp() + _lease_ms * interval '1 ms';
  _held text[];
begin
  with held as (
    update onceward.pending set begun = true, ready_at = _ends_at, due_at = case when if_lost is null then _ends_at end
    where seq = any(_seqs) and _claims ? (seq || ' ' || fence) returning seq || ' ' || fence as claim)
  select coalesce(array_agg(claim), '{}') into _held from held;

  insert into onceward.steps as old
    (seq, name, kind, state, position, sends, request, outcome, first_sent_at, last_sent_at)
  select seq, name, kind, state, position, sends, request, outcome, sent_at, sent_at
  from json_to_recordset(_steps) as step
    (seq bigint, claim text, name text, kind text, state text, position int, sends int, request text, outcome text),
    lateral (select case when state = 'in_doubt' then clock_timestamp() end as sent_at) now
  where (claim in (select unnest(_held))) is true
  on conflict (seq, name) do update
  set state = excluded.state, sends = excluded.sends, outcome = excluded.outcome, written_at = excluded.written_at,
    first_sent_at = case when excluded.sends > 0 then coalesce(old.first_sent_at, excluded.first_sent_at) end,
    last_sent_at = coalesce(excluded.last_sent_at, old.last_sent_at);
  return _held;
end
$$;

-- A plan must hold whatever the statistics say, since those of a queue are always stale. These settings end
-- with each call, so they never reach the user's SQL.
do $$
declare
  _name text;
begin
  foreach _name in array array['record_requests', 'find_requests', 'recognise_requests', 'open_lines', 'open_line',
    'ready_heads', 'finish_requests', 'finish_request', 'reschedule_requests', 'write_steps']
  loop
    execute format('alter function onceward.%I set plan_cache_mode = force_generic_plan
      set enable_seqscan = off set enable_bitmapscan = off set jit = off', _name);
  end loop;
end
$$;
