

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA onceward;

CREATE FUNCTION onceward.await_commits_153f1eea(_table regclass, _column text, _values anyarray) RETURNS void
    LANGUAGE plpgsql
    AS $$ begin end $$;

CREATE FUNCTION onceward.count_active_a8176eac(_app text) RETURNS TABLE(status text, reason text, kept boolean, count integer)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
begin
  return query
  select status, reason, kept, count(*)::int from (
    select status, reason, case when p.status = 'parked' and p.begun and p.if_lost is null then (
    select case when event = 'resolved' then json_build_object('at', floor(date_part('epoch', at) * 1000), 'actor', actor, 'note', note) end
    from onceward.history
    where seq = p.seq and event not in ('event_skipped', 'cancel_repeated') and actor is distinct from 'a late answer'
    order by id desc limit 1) end is not null as kept from onceward.pending_now_2 p
    where seq = any(array(
    select seq from onceward.pending where app = _app and status = 'parked'
    union all select seq from onceward.pending where app = _app and if_lost is not null)) and status <> 'queued'
    union all
    select 'running', null, false from unnest(array(
    select head.seq from (
  select classid::bigint << 32 | objid::bigint as line from pg_locks
  where locktype = 'advisory' and objsubid = 1 and granted
    and database = (select oid from pg_database where datname = current_database())) locked cross join lateral (
      select seq, app, status, ready_at from onceward.pending
      where line = locked.line and place is not null order by place limit 1) head
    where head.app = _app and head.status = 'queued' and head.ready_at <= now()))
    union all
    select case when ready_at > now() then status else 'lost' end, null, false from unnest(array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = _app
      union all
      select (select min(command) from onceward.pending where app = _app and command > name)
      from present where name is not null)
    select name from present where name is not null)) as listed (name) cross join lateral (
      (select status, ready_at from onceward.pending where app = _app and command = name and due_at <= now()
       order by due_at desc limit 10000)
      union all
      (select status, ready_at from onceward.pending
       where app = _app and command = name and due_at > now() and due_at <= now() + interval '61 min'
       order by due_at limit 50000)) near
    where status = 'running') active
  group by 1, 2, 3;
end
$$;

CREATE FUNCTION onceward.count_by_scope_972063ac(_app text, _scopes text[], _throttles text[], _up_to bigint) RETURNS integer[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _commands text[] := array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = _app
      union all
      select (select min(command) from onceward.pending where app = _app and command > name)
      from present where name is not null)
    select name from present where name is not null);
  _counts integer[] := '{}';
  _count integer;
  _scope text;
  _name text;
  _key text;
begin
  foreach _scope in array _scopes loop
    _count := 0;
    foreach _name in array _commands loop
      _key := _app || ' ' || _name || ' ' || _scope;
      _count := _count + (select count(*) from (
        select from onceward.pending where (app || ' ' || command || ' ' || scope) = _key and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() order by due_at limit _up_to - _count) ready);
    end loop;
    foreach _name in array _throttles loop
      _key := _app || ' ' || _name || ' ' || _scope;
      _count := _count + (select count(*) from (
        select from onceward.pending
        where (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _key || chr(10) and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _key || chr(11) and throttled_by is not null
        limit _up_to - _count) throttled);
    end loop;
    _counts := _counts || _count;
  end loop;
  return _counts;
end
$$;

CREATE FUNCTION onceward.count_later_b943c165(_app text) RETURNS TABLE(kind text, count integer, estimated boolean)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
declare
  _pages float8 := pg_relation_size('onceward.pending') / current_setting('block_size')::float8;
  _share float8 := least(1, 1000 / greatest(_pages, 1));
  _cuts jsonb := (
    select jsonb_object_agg(name, (
      select due_at from onceward.pending where app = _app and command = name and due_at > now()
      order by due_at offset 10000 limit 1))
    from unnest(array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = _app
      union all
      select (select min(command) from onceward.pending where app = _app and command > name)
      from present where name is not null)
    select name from present where name is not null)) as listed (name));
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
$$;

CREATE FUNCTION onceward.count_ready_20356d83(_app text, _up_to bigint) RETURNS integer
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _count integer := 0;
  _command text;
  _prefix text;
  _paused text[];
  _from text;
  _before text;
begin
  foreach _command in array array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = _app
      union all
      select (select min(command) from onceward.pending where app = _app and command > name)
      from present where name is not null)
    select name from present where name is not null) loop
    continue when exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (_command, '') and pause.scope in (chr(10), chr(10)));
    _prefix := _app || ' ' || _command || ' ';
    _paused := array(
      select _prefix || scope from onceward.pauses where app = _app and command in (_command, '') order by scope);
    if cardinality(_paused) = 0 then
      _count := _count + (select count(*) from (
        select from onceward.pending where app = _app and command = _command and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() limit _up_to - _count) ready);
      continue;
    end if;
    _from := _prefix;
    foreach _before in array _paused || (_app || ' ' || _command || '!') loop
      _count := _count + (select count(*) from (
        select from onceward.pending where (app || ' ' || command || ' ' || scope) >= _from and (app || ' ' || command || ' ' || scope) < _before and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now()
        order by (app || ' ' || command || ' ' || scope) limit _up_to - _count) ready);
      -- No scope holds a control character, so nothing sorts between a key and that key with one added.
      _from := _before || chr(1);
    end loop;
  end loop;
  return _count;
end
$$;

CREATE FUNCTION onceward.decide_wait_a1af69f1(_seq bigint, _name text) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _step onceward.steps;
  _request record;
  _outcome text;
begin
  select * into _step from onceward.steps where seq = _seq and name = _name;
  if _step.state is distinct from 'waiting' then return true; end if;

  if _step.kind = 'children' then
    -- Children mostly end in order, so a look from the back meets an unfinished one at once.
    perform from onceward.children c
    where parent_seq = _seq and awaited and step = _name and (select true from onceward.pending where seq = c.child_seq)
    order by position desc limit 1;
    if found then return false; end if;
    _outcome := 'null';
  elsif _step.kind = 'signal' then
    select app, scope, request_id, command into _request from onceward.pending where seq = _seq;
    update onceward.signals set consumed_by = _name
    where (app, request_id, scope) = (_request.app, _request.request_id, _request.scope) and signal_id = (
      select signal_id from onceward.signals
      where (app, request_id, scope) = (_request.app, _request.request_id, _request.scope) and consumed_by is null
        and command = _request.command and _step.request::jsonb -> 'on' ? name and sent_at <= _step.wake_at
      order by arrival limit 1)
    returning format('{"kind":"signal","name":%s,"value":%s}', to_json(name), value) into _outcome;
  end if;

  if _outcome is null then
    if _step.wake_at > clock_timestamp() then return false; end if;
    _outcome := case _step.kind when 'signal' then '{"kind":"timeout"}' else 'null' end;
  end if;
  update onceward.steps
  set state = case when outcome is null then 'done' else 'rejected' end, outcome = coalesce(outcome, _outcome),
    written_at = clock_timestamp()
  where seq = _seq and name = _name;
  return true;
end
$$;

CREATE FUNCTION onceward.delete_keys_3cc25022(_app text, _seqs bigint[], _ids text[]) RETURNS void
    LANGUAGE plpgsql STRICT
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  delete from onceward.keys where app = _app and request_id = any(_ids) and seq = any(_seqs);
end
$$;

CREATE FUNCTION onceward.deliver_notices_22859843(_app text, _limit integer, OUT delivered integer, OUT kept integer, OUT woken json[]) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _notice record;
  _request record;
begin
  delivered := 0;
  kept := 0;
  for _notice in
    select array_agg(id) as ids, coalesce(n.seq, (
      select k.seq from onceward.keys k
      where (k.app, k.request_id, k.scope) = (_app, n.request_id, n.scope))) as seq
    from (select * from onceward.notices where app = _app order by id limit _limit for update skip locked) n
    group by 2 order by min(id)
  loop
    select suspended_on, line, command, scope, request_id into _request
    from onceward.pending where seq = _notice.seq for update skip locked;
    if not found and exists (select from onceward.pending where seq = _notice.seq) then
      kept := kept + 1;
      continue;
    end if;
    delete from onceward.notices where app = _app and id = any(_notice.ids);
    delivered := delivered + cardinality(_notice.ids);
    continue when _request.suspended_on is null;
    continue when not onceward.decide_wait_a1af69f1(_notice.seq, _request.suspended_on);
    update onceward.pending
    set suspended_on = null, throttled_by = null, ready_at = now(), due_at = now(), fence = gen_random_uuid(),
      place = coalesce(place, nextval('onceward.arrival'))
    where seq = _notice.seq;
    woken := woken || json_build_object(
      'line', _request.line::text, 'command', _request.command, 'scope', _request.scope, 'requestId', _request.request_id);
  end loop;
end
$$;

CREATE FUNCTION onceward.due_scopes_6c5b0df0(_app text, _command text, _room integer, _after text, OUT scopes text[], OUT after text, OUT "cutShort" boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _prefix text := _app || ' ' || _command || ' ';
  _key text := _prefix || _after;
  _due_at timestamptz;
  _oldest text[];
  _wrapped boolean := _after is null;
  _complete boolean := false;
begin
  "after" := _after;
  "cutShort" := false;
  scopes := '{}';
  _oldest := array(
    select scope from onceward.pending where app = _app and command = _command and due_at <= now()
    order by due_at limit _room + 1);
  if cardinality(_oldest) = 0 or exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (_command, '') and pause.scope in (chr(10), chr(10))) then return; end if;

  if cardinality(_oldest) > _room then
    for _step in 1..1024 loop
      -- No scope holds a control character, so nothing sorts between a key and that key with one added.
      select (app || ' ' || command || ' ' || scope), due_at into _key, _due_at from onceward.pending
      where (app || ' ' || command || ' ' || scope) >= coalesce(_key || chr(1), _prefix) and (app || ' ' || command || ' ' || scope) < _app || ' ' || _command || '!'
        and due_at is not null
      order by 1, 2 limit 1;
      _complete := _wrapped and (_key is null or (_key collate "C" > _prefix || _after) is true);
      exit when _complete;
      _wrapped := _wrapped or _key is null;
      continue when _key is null;
      "after" := substr(_key, length(_prefix) + 1);
      if _due_at <= now() and not exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (_command, '') and pause.scope in ("after", chr(10))) then
        scopes := scopes || "after";
        "cutShort" := cardinality(scopes) >= _room;
        exit when "cutShort";
      end if;
    end loop;
    if _complete or "cutShort" then return; end if;
    -- A whole round takes several sweeps. What has just come due need not wait for it, and nor need the slots.
    _oldest := array(
      select scope from onceward.pending where app = _app and command = _command and due_at <= now()
      order by due_at desc limit 256) || _oldest;
  end if;
  scopes := scopes || array(
    select name from unnest(_oldest) with ordinality as seen (name, rank) group by name
    having name <> all(scopes) and not exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (_command, '') and pause.scope in (name, chr(10))) order by min(rank));
end
$$;

CREATE FUNCTION onceward.expect_rows(actual bigint, expected bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if actual <> expected then
    raise exception 'A guarded write matched % of % rows', actual, expected using errcode = 'OW001';
  end if;
end
$$;

CREATE FUNCTION onceward.expect_rows_207cf26c(actual bigint, expected bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if actual <> expected then
    raise exception 'A guarded write matched % of % rows', actual, expected using errcode = 'OW001';
  end if;
end
$$;

CREATE FUNCTION onceward.find_requests(_app text, _scopes text[], _ids text[], _kept_ms double precision) RETURNS TABLE(index integer, seq bigint, command text, fingerprint text, status text, reason text, outcome text, attempts integer, line bigint, "createdAt" double precision, "finishedAt" double precision, "readyInMs" double precision, "keptForMs" double precision)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.find_requests_eb7521e5(_app text, _scopes text[], _ids text[], _kept_ms double precision) RETURNS TABLE(index integer, seq bigint, command text, fingerprint text, status text, reason text, outcome text, attempts integer, line bigint, "createdAt" double precision, "finishedAt" double precision, "readyInMs" double precision, "keptForMs" double precision, suspended text, progress text)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
begin
  return query select wanted.index::int, k.seq, k.command, k.fingerprint, coalesce(p.status, f.status), p.reason, f.outcome,
    coalesce(p.attempts + (p.status = 'running')::int, f.attempts, 0), p.line,
    floor(date_part('epoch', k.created_at) * 1000), floor(date_part('epoch', f.finished_at) * 1000), p.ready_in_ms,
    _kept_ms - floor(date_part('epoch', statement_timestamp() - f.finished_at) * 1000),
    case when p.suspended_on is not null then (
  select json_build_object(
    'for', case s.kind when 'sleep' then 'time' else s.kind end, 'step', s.name, 'until', s.request::json -> 'until',
    'children', case when s.kind = 'children' then (
      select json_build_object('total', count(*), 'finished',
        count(*) - count((select true from onceward.pending child where child.seq = c.child_seq)))
      from onceward.children c where c.parent_seq = s.seq and c.awaited and c.step = s.name) end)::text
  from onceward.steps s where s.seq = p.seq and s.name = p.suspended_on) end, coalesce(p.progress, f.progress)
  from unnest(_scopes, _ids) with ordinality as wanted (scope, id, index)
  cross join lateral (
    select * from onceward.keys where app = _app and scope = wanted.scope and request_id = wanted.id limit 1) k
  left join lateral (select * from onceward.pending_now_2 where seq = k.seq limit 1) p on true
  left join lateral (select * from onceward.finished where seq = k.seq and p.seq is null limit 1) f on f.finished_at > statement_timestamp() - _kept_ms * interval '1 ms';
end
$$;

CREATE FUNCTION onceward.find_superseded_b9e8d42e(_app text, _seqs bigint[]) RETURNS SETOF bigint
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _request record;
  _latest bigint;
begin
  for _request in select seq, line, command from onceward.pending where seq = any(_seqs) loop
    select max(seq) into _latest from onceward.supersessions where line = _request.line and command = _request.command;
    continue when _latest is null;
    if exists (select from onceward.workers where app = _app and format < 2 and not stopped and seen_at > now() - interval '30 s') then return; end if;
    if _latest > _request.seq or exists (
      select from (select seq, command from onceward.pending where line = _request.line offset 0) other
      where seq > _request.seq and command = _request.command)
    then return next _request.seq; end if;
  end loop;
end
$$;

CREATE FUNCTION onceward.finish_request(_seq bigint, _fence uuid, _status text, _outcome text, _attempts integer) RETURNS double precision
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.finish_request_e426155b(_seq bigint, _fence uuid, _status text, _outcome text, _attempts integer, OUT "finishedAt" double precision, OUT "hasNotices" boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  with settled as (
    delete from onceward.pending where seq = _seq and fence = _fence
    returning created_at, app, scope, request_id, command, entity, input, progress)
  insert into onceward.finished
    (seq, created_at, app, scope, request_id, command, entity, input, progress, status, outcome, attempts)
  select _seq, *, _status, _outcome, _attempts from settled;
  if not found then perform onceward.expect_rows_207cf26c(0, 1); end if;
  insert into onceward.notices (app, seq)
  select distinct app, parent_seq from onceward.children where child_seq = _seq and awaited;
  "hasNotices" := found;
  "finishedAt" := floor(date_part('epoch', statement_timestamp()) * 1000);
end
$$;

CREATE FUNCTION onceward.finish_requests(_seqs bigint[], _fences uuid[], _statuses text[], _outcomes text[], _attempts integer[]) RETURNS double precision
    LANGUAGE plpgsql
    SET enable_nestloop TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.finish_requests_1064d21d(_seqs bigint[], _fences uuid[], _statuses text[], _outcomes text[], _attempts integer[], OUT "finishedAt" double precision, OUT "hasNotices" boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_nestloop TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _count bigint;
begin
  with settled as (
    delete from onceward.pending where seq = any(_seqs)
    returning seq, fence, created_at, app, scope, request_id, command, entity, input, progress)
  insert into onceward.finished
    (seq, created_at, app, scope, request_id, command, entity, input, progress, status, outcome, attempts)
  select seq, created_at, app, scope, request_id, command, entity, input, progress, status, outcome, attempts
  from settled join unnest(_seqs, _fences, _statuses, _outcomes, _attempts)
    as change (seq, fence, status, outcome, attempts) using (seq, fence);
  get diagnostics _count = row_count;
  if _count <> cardinality(_seqs) then perform onceward.expect_rows_207cf26c(_count, cardinality(_seqs)); end if;
  insert into onceward.notices (app, seq)
  select distinct app, parent_seq from onceward.children where child_seq = any(_seqs) and awaited;
  "hasNotices" := found;
  "finishedAt" := floor(date_part('epoch', statement_timestamp()) * 1000);
end
$$;

CREATE FUNCTION onceward.hold_line_74d49c6d(_line bigint, _seq bigint, _fence uuid, _lease_ms double precision) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _row record;
  _held boolean := false;
begin
  if pg_try_advisory_xact_lock(_line) then
    for _row in
      select seq, fence, paused, due_at, ready_at from onceward.pending_now_2
      where line = _line and place is not null order by place limit 2 for update
    loop
      if not _held then
        _held := _row.seq = _seq and _row.fence = _fence and not _row.paused and _row.ready_at <= now();
        exit when not _held;
      elsif _row.due_at > greatest(_row.ready_at, now()) + _lease_ms * interval '1 ms' then
        update onceward.pending set due_at = greatest(ready_at, (statement_timestamp() + _lease_ms::float8 * interval '1 ms')) where seq = _row.seq;
      end if;
    end loop;
  end if;
  if not _held then raise exception 'The head of the line has changed' using errcode = 'OW003'; end if;
  return pg_backend_pid();
end
$$;

CREATE FUNCTION onceward.insert_finished_dde51af1(_app text, _seqs bigint[], _scopes text[], _ids text[], _commands text[], _entities text[], _inputs text[], _statuses text[], _outcomes text[], _attempts integer[]) RETURNS double precision
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  insert into onceward.finished (created_at, app, seq, scope, request_id, command, entity, input, status, outcome, attempts)
  select now(), _app, * from unnest(_seqs, _scopes, _ids, _commands, _entities, _inputs, _statuses, _outcomes, _attempts);
  return floor(date_part('epoch', statement_timestamp()) * 1000);
end
$$;

CREATE FUNCTION onceward.leave_heads_9e1e13f2(_lines bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  update onceward.pending set due_at = ready_at, untried = coalesce(untried, true)
  where seq = any(array(
    select seq from onceward.pending where seq = any(array(
      select head.seq from unnest(_lines) as asked (line) cross join lateral (
        select seq from onceward.pending where line = asked.line and place is not null order by place limit 1) head))
      and due_at > ready_at for update skip locked));
  -- If a crash loses this, the requests come due by themselves within a lease.
  perform set_config('synchronous_commit', 'off', true);
end
$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE onceward.schedules (
    id bigint NOT NULL,
    next_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    last_at timestamp with time zone,
    app text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    digest text COLLATE pg_catalog."C",
    cron text NOT NULL,
    time_zone text NOT NULL,
    missed text NOT NULL,
    overlap text NOT NULL,
    input text NOT NULL,
    problem text,
    CONSTRAINT schedules_missed_check CHECK ((missed = ANY (ARRAY['latest'::text, 'all'::text, 'skip'::text]))),
    CONSTRAINT schedules_overlap_check CHECK ((overlap = ANY (ARRAY['allow'::text, 'skip'::text])))
);

CREATE FUNCTION onceward.lock_schedules_d79e21bd(_app text, _keys text[], _now timestamp with time zone, _limit integer) RETURNS SETOF onceward.schedules
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return query select due.* from unnest(_keys) as own (key) cross join lateral (
    select * from onceward.schedules
    where app = _app and coalesce(digest, command) = key collate "C" and due_at <= _now
    order by due_at limit _limit for update skip locked) due;
end
$$;

CREATE FUNCTION onceward.measure_backlog_dd2b340c(_app text) RETURNS json
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _pages float8 := pg_relation_size('onceward.pending') / current_setting('block_size')::float8;
  _share float8 := least(1, 1000 / greatest(_pages, 1));
  _one_in integer := case when _share < 1 then 8 else 1 end;
  _has_pauses boolean := exists (select from onceward.pauses where app = _app);
  _running bigint[] := array(
    select head.seq from (
  select classid::bigint << 32 | objid::bigint as line from pg_locks
  where locktype = 'advisory' and objsubid = 1 and granted
    and database = (select oid from pg_database where datname = current_database())) locked cross join lateral (
      select seq, app, status, ready_at from onceward.pending
      where line = locked.line and place is not null order by place limit 1) head
    where head.app = _app and head.status = 'queued' and head.ready_at <= now());
  _commands text[] := array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = _app
      union all
      select (select min(command) from onceward.pending where app = _app and command > name)
      from present where name is not null)
    select name from present where name is not null);
  _throttles text[] := array(
  with recursive present (name) as (
    select '' collate "C"
    union all
    select (
      select throttled_by from onceward.pending
      where throttled_by is not null and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _app || ' ' || name || '!' and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _app || '!'
      order by (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) limit 1)
    from present where name is not null)
  select name from present where name <> '');
  _served text[] := array(
    select name from unnest(_throttles) as waited (name)
    where exists (select from onceward.workers where app = _app and waited.name = any(throttles) and not stopped and seen_at > now() - interval '30 s'));
begin
  return (
    with listed as materialized (
  select part, own.* from (
    select name, _app || ' ' || name as prefix, exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (name, '') and pause.scope in (chr(10), chr(10))) as all_paused, array(
      select distinct scope from onceward.pauses where app = _app and command in (name, '') order by 1) as scopes
    from unnest(_commands) as name offset 0) commands
  cross join unnest(array['ready ' || name, 'paused ' || name], array[false, true]) as parts (part, of_paused)
  cross join lateral (
    (select line, entity, command, scope, ready_at, throttled_by from onceward.pending
     where all_paused = of_paused and (all_paused or scopes = '{}') and app = _app and command = name and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() and seq not in (select unnest(_running))
     order by due_at)
    union all
    select p.* from unnest(scopes) as paused_scope cross join lateral (
      select line, entity, command, scope, ready_at, throttled_by from onceward.pending where (app || ' ' || command || ' ' || scope) = prefix || ' ' || paused_scope and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() and seq not in (select unnest(_running)) offset 0) p
    where of_paused and not all_paused
    union all
    select p.* from unnest(null::text || scopes, scopes) as gaps (low, high) cross join lateral (
      select line, entity, command, scope, ready_at, throttled_by from onceward.pending
      where (app || ' ' || command || ' ' || scope) >= prefix || ' ' || coalesce(low || chr(1), '')
        and (app || ' ' || command || ' ' || scope) < prefix || coalesce(' ' || high, '!') and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() and seq not in (select unnest(_running)) offset 0) p
    where not of_paused and not all_paused and scopes <> '{}'
    limit 10001) own
  union all
  select 'throttled ' || name, own.* from unnest(_throttles) as name cross join lateral (
    select line, entity, command, scope, ready_at, throttled_by from onceward.pending where throttled_by is not null and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _app || ' ' || name || ' ' and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _app || ' ' || name || '!'
    order by (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) limit 10001) own),
    large as materialized (select part from listed group by part having count(*) > 10000),
    lines as (
      select part, command, scope, throttled_by, case when entity is not null and part ^@ 'ready ' then line end as line,
        count(*) filter (where not is_sample) as seen, count(*) filter (where is_sample) * _one_in / _share as guessed,
        min(ready_at) as since
      from (select *, false as is_sample from listed union all select *, true from (
  select * from (
    select coalesce('throttled ' || throttled_by, case when (_has_pauses and exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (p.command, '') and pause.scope in (p.scope, chr(10)))) then 'paused ' else 'ready ' end || command) as part,
      line, entity, command, scope, ready_at, throttled_by
    from onceward.pending p tablesample system (100 * _share) repeatable (0)
    where exists (select from large) and hashint8(seq) % _one_in = 0
      and app = _app and (throttled_by is not null or due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() and seq not in (select unnest(_running))) offset 0) sample
  where part in (select part from large)) sampled) both_ways
      group by 1, 2, 3, 4, 5),
    alike as (
      select part, command, scope, coalesce(lines.throttled_by, head.throttled_by) as throttled_by, head.suspended,
        head.paused as head_paused, sum(seen) as seen, sum(guessed) as guessed, min(greatest(since, head.woke_at)) as since
      from lines left join lateral (
  select suspended_on is not null and ready_at > now() as suspended, throttled_by, (_has_pauses and exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (p.command, '') and pause.scope in (p.scope, chr(10)))) as paused,
    case when suspended_on is not null then ready_at when begun then (
      select max(written_at) from onceward.steps
      where seq = p.seq and kind in ('sleep', 'signal', 'children')) end as woke_at
  from onceward.pending p where lines.line is not null and line = lines.line and place is not null order by place limit 1) head on true group by 1, 2, 3, 4, 5, 6),
    judged as materialized (
      select part, scope, seen, guessed, since, throttle, _share < 1 and part in (select part from large) as estimated,
        case when part ^@ 'paused ' or (part ^@ 'throttled ' and (_has_pauses and exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (alike.command, '') and pause.scope in (alike.scope, chr(10))))) then 'paused'
          when suspended then 'behindSuspended' when head_paused then 'paused'
          when throttle is not null then 'throttled' else 'backlog' end as kind
      from alike cross join lateral (
        select coalesce(throttled_by, case when _served <> '{}' then (
  select name from unnest(_served) as name where exists (
    select from onceward.pending where throttled_by is not null
      and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) = _app || ' ' || name || ' ' || alike.scope || chr(10) || alike.command offset 0)
  limit 1) end) as throttle offset 0) waited),
    totals as (
      select kind, throttle, round(greatest(sum(seen), sum(guessed))) as count, bool_or(estimated) as estimated,
        floor(date_part('epoch', min(since)) * 1000) as "oldestAt"
      from judged group by part, kind, throttle),
    largest as (
      select scope, sum(count) as total, coalesce(sum(count) filter (where kind = 'backlog'), 0) as backlog, coalesce(sum(count) filter (where kind = 'throttled'), 0) as throttled,
        coalesce(sum(count) filter (where kind = 'paused'), 0) as paused, min(since) filter (where kind = 'backlog') as since, bool_or(estimated) as estimated
      from (
        select scope, kind, greatest(sum(seen), sum(guessed)) as count, min(since) as since, bool_or(estimated) as estimated
        from judged where kind <> 'behindSuspended' group by part, scope, kind) counted
      group by scope order by total desc, scope limit 20),
    scopes as (
      select scope, round(backlog * scale) as backlog, round(throttled * scale) as throttled,
        round(paused * scale) as paused, floor(date_part('epoch', since) * 1000) as "oldestAt", estimated
      from largest cross join lateral (
        select case when rows_found < 1000 then least(1, rows_found / total) else 1 end as scale
        from (select case when estimated then (
  select count(*) from (
    select from unnest(_commands) as name cross join lateral (
      select from onceward.pending where (app || ' ' || command || ' ' || scope) = _app || ' ' || name || ' ' || largest.scope and due_at <= now() + interval '61 min' and status = 'queued' and ready_at <= now() and seq not in (select unnest(_running)) offset 0) p
    union all
    select from unnest(_throttles) as name cross join lateral (
      select from onceward.pending
      where throttled_by is not null and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _app || ' ' || name || ' ' || largest.scope || chr(10) and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _app || ' ' || name || ' ' || largest.scope || chr(11) offset 0) p
    limit 1000) counted) end as rows_found offset 0) recounted) scaled
      order by total * scale desc, scope limit 10)
    select json_build_object(
      'totals', array(select to_json(totals) from totals), 'scopes', array(select to_json(scopes) from scopes)));
end
$$;

CREATE FUNCTION onceward.move_schedules_4981fdc4(_app text, _moves json) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _move record;
begin
  for _move in select * from json_to_recordset(_moves)
    as move (scope text, name text, "nextAt" float8, "dueAt" float8, "lastAt" float8, problem text)
  loop
    update onceward.schedules
    set next_at = to_timestamp(_move."nextAt"::float8 / 1000), due_at = to_timestamp(_move."dueAt"::float8 / 1000), problem = _move.problem,
      last_at = coalesce(to_timestamp(_move."lastAt"::float8 / 1000), last_at)
    where app = _app and scope = _move.scope and name = _move.name;
  end loop;
end
$$;

CREATE FUNCTION onceward.next_schedule_fd2cdc04(_app text, _keys text[]) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return (select min(due_at) from unnest(_keys) as own (key) cross join lateral (
    select due_at from onceward.schedules
    where app = _app and coalesce(digest, command) = key collate "C" order by due_at limit 1) first);
end
$$;

CREATE TABLE onceward.pending (
    seq bigint NOT NULL,
    line bigint NOT NULL,
    place bigint,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    ready_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    fence uuid NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    abandons integer DEFAULT 0 NOT NULL,
    entity_known boolean NOT NULL,
    delayed boolean NOT NULL,
    begun boolean DEFAULT false NOT NULL,
    status text DEFAULT 'queued'::text NOT NULL,
    if_lost text,
    reason text,
    app text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    entity text COLLATE pg_catalog."C",
    input text NOT NULL,
    trace text,
    last_error text,
    interruptions integer DEFAULT 0 NOT NULL,
    suspended_on text COLLATE pg_catalog."C",
    progress text,
    workflow_state text,
    untried boolean,
    throttled_by text COLLATE pg_catalog."C",
    CONSTRAINT pending_check CHECK (((reason IS NOT NULL) = (status = 'parked'::text))),
    CONSTRAINT pending_if_lost_check CHECK ((if_lost = ANY (ARRAY['queued'::text, 'parked'::text]))),
    CONSTRAINT pending_status_check CHECK ((status = ANY (ARRAY['queued'::text, 'running'::text, 'parked'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

CREATE VIEW onceward.pending_now AS
 SELECT stored.seq,
    stored.line,
    stored.place,
    stored.created_at,
    stored.ready_at,
    stored.due_at,
    stored.fence,
    stored.crashes,
    stored.abandons,
    stored.entity_known,
    stored.begun,
    stored.if_lost,
    stored.app,
    stored.scope,
    stored.request_id,
    stored.command,
    stored.entity,
    stored.input,
    stored.trace,
    stored.last_error,
        CASE
            WHEN stored.lost THEN stored.if_lost
            ELSE stored.status
        END AS status,
        CASE
            WHEN (stored.lost AND (stored.if_lost = 'parked'::text)) THEN 'in_doubt'::text
            ELSE stored.reason
        END AS reason,
    (stored.attempts + (stored.lost)::integer) AS attempts,
    floor((date_part('epoch'::text, (stored.ready_at - statement_timestamp())) * (1000)::double precision)) AS ready_in_ms,
    floor((date_part('epoch'::text, (stored.due_at - statement_timestamp())) * (1000)::double precision)) AS due_in_ms,
    GREATEST(floor((date_part('epoch'::text, (statement_timestamp() - stored.created_at)) * (1000)::double precision)), (0)::double precision) AS age_ms
   FROM ( SELECT pending.seq,
            pending.line,
            pending.place,
            pending.created_at,
            pending.ready_at,
            pending.due_at,
            pending.fence,
            pending.attempts,
            pending.crashes,
            pending.abandons,
            pending.entity_known,
            pending.delayed,
            pending.begun,
            pending.status,
            pending.if_lost,
            pending.reason,
            pending.app,
            pending.scope,
            pending.request_id,
            pending.command,
            pending.entity,
            pending.input,
            pending.trace,
            pending.last_error,
            ((pending.if_lost IS NOT NULL) AND (pending.status = 'running'::text) AND (pending.ready_at < statement_timestamp())) AS lost
           FROM onceward.pending) stored;

CREATE FUNCTION onceward.open_line(_line bigint, _limit integer, _wait boolean) RETURNS SETOF onceward.pending_now
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE TABLE onceward.pauses (
    paused_at timestamp with time zone DEFAULT now() NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    actor text,
    note text,
    id bigint NOT NULL
);

CREATE VIEW onceward.pending_now_2 AS
 SELECT stored.seq,
    stored.line,
    stored.place,
    stored.created_at,
    stored.ready_at,
    stored.due_at,
    stored.fence,
    stored.crashes,
    stored.abandons,
    stored.entity_known,
    stored.begun,
    stored.if_lost,
    stored.app,
    stored.scope,
    stored.request_id,
    stored.command,
    stored.entity,
    stored.input,
    stored.trace,
    stored.last_error,
        CASE
            WHEN stored.lost THEN stored.if_lost
            ELSE stored.status
        END AS status,
        CASE
            WHEN (stored.lost AND (stored.if_lost = 'parked'::text)) THEN 'in_doubt'::text
            ELSE stored.reason
        END AS reason,
    (stored.attempts + (stored.lost)::integer) AS attempts,
    floor((date_part('epoch'::text, (stored.ready_at - statement_timestamp())) * (1000)::double precision)) AS ready_in_ms,
    floor((date_part('epoch'::text, (stored.due_at - statement_timestamp())) * (1000)::double precision)) AS due_in_ms,
    GREATEST(floor((date_part('epoch'::text, (statement_timestamp() - stored.created_at)) * (1000)::double precision)), (0)::double precision) AS age_ms,
    stored.interruptions,
    stored.suspended_on,
    stored.progress,
    stored.workflow_state,
    stored.throttled_by,
    (EXISTS ( SELECT
           FROM onceward.pauses
          WHERE ((pauses.app = stored.app) AND (pauses.command = ANY (ARRAY[stored.command, ''::text])) AND (pauses.scope = ANY (ARRAY[stored.scope, chr(10)]))))) AS paused
   FROM ( SELECT pending.seq,
            pending.line,
            pending.place,
            pending.created_at,
            pending.ready_at,
            pending.due_at,
            pending.fence,
            pending.attempts,
            pending.crashes,
            pending.abandons,
            pending.entity_known,
            pending.delayed,
            pending.begun,
            pending.status,
            pending.if_lost,
            pending.reason,
            pending.app,
            pending.scope,
            pending.request_id,
            pending.command,
            pending.entity,
            pending.input,
            pending.trace,
            pending.last_error,
            pending.interruptions,
            pending.suspended_on,
            pending.progress,
            pending.workflow_state,
            pending.untried,
            pending.throttled_by,
            ((pending.if_lost IS NOT NULL) AND (pending.status = 'running'::text) AND (pending.ready_at < statement_timestamp())) AS lost
           FROM onceward.pending) stored;

CREATE FUNCTION onceward.open_line_1bac2b97(_line bigint, _limit integer, _wait boolean) RETURNS SETOF onceward.pending_now_2
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _marker onceward.pending_now_2;
begin
  if _wait then
    perform pg_advisory_xact_lock(_line);
  elsif not pg_try_advisory_xact_lock(_line) then
    _marker.line := _line;
    return next _marker;
    return;
  end if;
  return query
  select * from onceward.pending_now_2 where line = _line and place is not null order by place limit _limit for update;
end
$$;

CREATE FUNCTION onceward.open_lines(_lines bigint[], _limits integer[], _waited_for bigint[]) RETURNS SETOF onceward.pending_now
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.open_lines_3b7f9477(_lines bigint[], _limits integer[], _waited_for bigint[]) RETURNS SETOF onceward.pending_now_2
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _line bigint;
  _contested bigint[] := '{}';
  _marker onceward.pending_now_2;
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
  -- The read is a statement of its own, since it needs a snapshot that was taken after the locks.
  return query
  select p.* from unnest(_lines, _limits) as asked (line, most)
  cross join lateral (
    select * from onceward.pending_now_2 where line = asked.line and place is not null
    order by place limit asked.most for update) p
  where asked.line <> all(_contested);
end
$$;

CREATE FUNCTION onceward.purge_results_c328d3f8(_app text, _age_ms double precision, _limit integer) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_custom_plan'
    AS $_$
declare
  _count integer;
begin
  with 
    gone as (delete from onceward.finished where ctid = any(array(
     select ctid from onceward.finished p where app = $1 and finished_at < (statement_timestamp() + -$2::float8 * interval '1 ms') and (
  select true from onceward.children c
  where c.child_seq = p.seq and c.awaited and (select true from onceward.pending where seq = c.parent_seq) limit 1) is null order by finished_at limit $3 for update skip locked))
   returning seq, scope, request_id),
    tombstoned as (update onceward.keys set expired_at = now() where ctid = any(array(
  select (select ctid from onceward.keys k where k.app = $1 and k.scope = gone.scope and k.request_id = gone.request_id)
  from gone))), 
  steps as (delete from onceward.steps where seq = any(array(select seq from gone))),
  history as (delete from onceward.history where seq = any(array(select seq from gone))),
  children as (delete from onceward.children where parent_seq = any(array(select seq from gone))),
  signals as (delete from onceward.signals where ctid = any(array(
    select s.ctid from gone cross join lateral (
      select ctid from onceward.signals where (app, request_id, scope) = ($1, gone.request_id, gone.scope) offset 0) s))),
  delivered as (delete from onceward.events where seq = any(array(select seq from gone)) and (select true from onceward.outbox where event = number limit 1) is null),
  undelivered as (update onceward.events set orphaned = true where seq = any(array(select seq from gone)) and (select true from onceward.outbox where event = number limit 1)) select count(*) into _count from gone;
  return _count;
end
$_$;

CREATE FUNCTION onceward.purge_tombstones_8c36f667(_app text, _age_ms double precision, _limit integer) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_custom_plan'
    AS $_$
declare
  _count integer;
begin
  with gone as (delete from onceward.keys where ctid = any(array(
     select ctid from onceward.keys p where app = $1 and expired_at < (statement_timestamp() + -$2::float8 * interval '1 ms') order by expired_at limit $3 for update skip locked))
   returning 1) select count(*) into _count from gone;
  return _count;
end
$_$;

CREATE FUNCTION onceward.read_finished_35c4c102(_seqs bigint[], _with_input boolean, _with_outcome boolean) RETURNS TABLE(seq bigint, created_at timestamp with time zone, finished_at timestamp with time zone, attempts integer, status text, scope text, request_id text, command text, progress text, input text, outcome text)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
begin
  return query select seq, created_at, finished_at, attempts, status, scope, request_id, command, progress,
    case when _with_input then input end as input, case when _with_outcome then outcome end as outcome
  from onceward.finished where seq = any(_seqs);
end
$$;

CREATE FUNCTION onceward.read_heads_886a3e88(_lines bigint[]) RETURNS SETOF onceward.pending_now_2
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return query
  select p.* from unnest(_lines) as asked (line) cross join lateral (
    select * from onceward.pending_now_2 where line = asked.line and place is not null order by place limit 2) p;
end
$$;

CREATE TABLE onceward.keys (
    seq bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expired_at timestamp with time zone,
    app text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL
);

CREATE FUNCTION onceward.read_keys_1cdf9adf(_app text, _scopes text[], _ids text[]) RETURNS SETOF onceward.keys
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return query select k.* from unnest(_scopes, _ids) as wanted (scope, id) cross join lateral (
    select * from onceward.keys where app = _app and scope = wanted.scope and request_id = wanted.id limit 1) k;
end
$$;

CREATE FUNCTION onceward.ready_heads(_lines bigint[]) RETURNS TABLE(line bigint, command text, status text, crashes integer)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
begin
  return query
  select head.line, head.command, head.status, head.crashes from unnest(_lines) as asked (line)
  cross join lateral (
    select * from onceward.pending where line = asked.line and place is not null order by place limit 1) head
  where head.due_at is not null and head.ready_at <= now();
end
$$;

CREATE FUNCTION onceward.ready_heads_97b19057(_lines bigint[]) RETURNS TABLE(line bigint, command text, scope text, status text, crashes integer, paused boolean)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
begin
  return query
  select head.line, head.command::text, head.scope::text, head.status, head.crashes,
    exists (
    select from onceward.pauses pause
    where pause.app = head.app and pause.command in (head.command, '') and pause.scope in (head.scope, chr(10)))
  from unnest(_lines) as asked (line)
  cross join lateral (
    select * from onceward.pending where line = asked.line and place is not null order by place limit 1) head
  where head.due_at is not null and head.ready_at <= now();
end
$$;

CREATE FUNCTION onceward.recognise_numbered_9143b303(_app text, _seqs bigint[], _scopes text[], _ids text[]) RETURNS text[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  -- After a failover, a number may have been given out again.
  return array(
    select (
      select case when status = 'queued' and ready_at <= statement_timestamp() then line::text else '' end
      from onceward.pending where seq = sent.seq and (app || ' ' || scope || chr(10) || request_id) = _app || ' ' || sent.scope || chr(10) || sent.id)
    from unnest(_seqs, _scopes, _ids) as sent (seq, scope, id));
end
$$;

CREATE FUNCTION onceward.recognise_requests(_app text, _scopes text[], _ids text[], _fingerprints text[]) RETURNS text[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.recognise_requests_68613159(_app text, _scopes text[], _ids text[], _fingerprints text[]) RETURNS text[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.record_requests(_app text, _scopes text[], _ids text[], _commands text[], _inputs text[], _fingerprints text[], _lines bigint[], _entities text[], _entities_known boolean[], _due_in_ms double precision[], _run_at timestamp with time zone[], _traces text[], _if_lost text[], _fences uuid[], _usual_fence uuid) RETURNS bigint[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.record_requests_67aa03bf(_app text, _scopes text[], _ids text[], _commands text[], _inputs text[], _fingerprints text[], _lines bigint[], _entities text[], _entities_known boolean[], _due_in_ms double precision[], _run_at timestamp with time zone[], _traces text[], _if_lost text[], _fences uuid[], _usual_fence uuid) RETURNS bigint[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.refuse_commit_5d911eae() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  raise exception 'Only Onceward may commit this transaction' using errcode = 'OW002';
end
$$;

CREATE FUNCTION onceward.reschedule_requests(_seqs bigint[], _changes jsonb) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.reschedule_requests_afc16c21(_seqs bigint[], _changes jsonb) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _count bigint;
begin
  with changed as (
    update onceward.pending p
    set (status, reason, ready_at, due_at, place, attempts, crashes, interruptions, abandons, fence, last_error,
      line, entity, entity_known, if_lost, delayed, suspended_on, throttled_by, workflow_state) = (
      select c.status,
        -- Whatever parks a request, a call in doubt is what the operator must hear of first.
        case when c.reason is not null and exists (
          select from onceward.steps where seq = p.seq and state = 'in_doubt' offset 0)
          then 'in_doubt' else c.reason end,
        next.ready_at, case when c.status <> 'parked' and p.if_lost is null and c."throttledBy" is null then next.ready_at end,
        case c.position when 'same' then p.place when 'front' then 0 end,
        c.attempts, c.crashes, c.interruptions, coalesce(c.abandons, p.abandons), c.fence,
        coalesce(c.error, p.last_error),
        coalesce(c.line, p.line), coalesce(c.entity, p.entity), p.entity_known or c.line is not null,
        coalesce(c."ifLost", p.if_lost), false, c."suspendedOn", c."throttledBy",
        nullif(coalesce(c."workflowState", p.workflow_state), '')
      from jsonb_to_record(_changes -> p.seq::text) as c (status text, reason text, ready float8, position text,
        attempts int, crashes int, interruptions int, abandons int, fence uuid, error text,
        line bigint, entity text, "ifLost" text, "suspendedOn" text, "throttledBy" text, "workflowState" text),
        lateral (select statement_timestamp() + c.ready * interval '1 ms') as next (ready_at))
    where seq = any(_seqs) and fence = (_changes -> seq::text ->> 'held')::uuid
    returning seq, status, _changes -> seq::text ->> 'error' as error
  ), noted as (
    insert into onceward.history (seq, event, detail)
    select seq, case status when 'parked' then 'parked' else 'failed' end, error from changed where error is not null)
  select count(*) into _count from changed;
  if _count <> cardinality(_seqs) then perform onceward.expect_rows_207cf26c(_count, cardinality(_seqs)); end if;
end
$$;

CREATE FUNCTION onceward.send_signal_63f69e7d(_app text, _scope text, _id text, _signal_id text, _command text, _name text, _value text, OUT result text, OUT late boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _request record;
  _is_full boolean;
begin
  select seq, command into _request
  from onceward.keys where (app, request_id, scope) = (_app, _id, _scope);
  late := found and not exists (select from onceward.pending where seq = _request.seq);
  if _request.command <> _command then result := 'other-command'; return; end if;

  select count(*) >= 1000 into _is_full from onceward.signals
  where (app, request_id, scope) = (_app, _id, _scope) and consumed_by is null;
  insert into onceward.signals (app, scope, request_id, signal_id, command, name, value)
  select _app, _scope, _id, _signal_id, _command, _name, _value where not _is_full on conflict do nothing;
  if found then
    insert into onceward.notices (app, scope, request_id) select _app, _scope, _id where not late;
    result := 'stored';
    return;
  end if;
  select case when (command, name, value) = (_command, _name, _value) then 'replayed' else 'reused' end into result
  from onceward.signals where (app, request_id, scope, signal_id) = (_app, _id, _scope, _signal_id);
  result := coalesce(result, 'too-many');
end
$$;

CREATE FUNCTION onceward.status_of_328b19ab(_app text, _scope text, _id text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _seq bigint := (
    select seq from onceward.keys
    where (app, request_id, scope) = (_app, _id, _scope));
begin
  return coalesce((select status from onceward.pending where seq = _seq), (
    select status from onceward.finished
    where seq = _seq));
end
$$;

CREATE FUNCTION onceward.take_due_d737d398(_app text, _commands text[], _scopes text[], _rooms integer[], _extra_rows integer, _lease_ms double precision) RETURNS TABLE(line bigint, command text, scope text, follower boolean, untried boolean, more boolean)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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
      where (app || ' ' || command || ' ' || scope) = _app || ' ' || wanted || ' ' || owner and due_at <= now()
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
      due_at = case when (_by_seq -> p.seq::text ->> 0)::boolean then now() + interval '1 hour' else (statement_timestamp() + _lease_ms::float8 * interval '1 ms') end
    where seq = any(_seqs) returning line, command, scope, ready_at, seq, _by_seq -> p.seq::text as own)
  select line, command::text, scope::text, (own ->> 0)::boolean, (own ->> 2)::boolean, (own ->> 3)::boolean
  from taken order by ready_at, seq;
end
$$;

CREATE FUNCTION onceward.take_keys_6b32402d(_app text, _scopes text[], _ids text[], _commands text[], _fingerprints text[], _lines bigint[], _distinct_lines bigint[], OUT seqs bigint[], OUT blocked bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _keyed bigint[];
begin
  
  blocked := array(select line from unnest(_distinct_lines) line where not pg_try_advisory_xact_lock(line));
  seqs := array(select nextval('onceward.arrival') from generate_series(1, cardinality(_ids)));
  -- The keys go in sorted, as they do when requests are only recorded, so that two batches cannot deadlock.
  with keyed as (
    insert into onceward.keys (seq, app, scope, request_id, command, fingerprint)
    select seq, _app, scope, id, command, fingerprint
    from unnest(seqs, _scopes, _ids, _commands, _fingerprints) as sent (seq, scope, id, command, fingerprint)
    order by id collate "C", scope collate "C", seq
    on conflict do nothing returning seq)
  select coalesce(array_agg(seq), '{}') into _keyed from keyed;
  if cardinality(_keyed) < cardinality(seqs) then
    seqs := array(select case when seq in (select unnest(_keyed)) then seq end from unnest(seqs) seq);
  end if;
  -- This comes after the keys, so that it sees the first copy of a duplicate that had to be waited for.
  blocked := blocked || array(
    select asked.line from unnest(_distinct_lines) as asked (line) cross join lateral (
      select from onceward.pending where line = asked.line and place is not null limit 1) ahead);
  if exists (select from onceward.pauses where app = _app) then
    blocked := blocked || array(
      select line from unnest(_lines, _commands, _scopes) as sent (line, command, scope) where exists (
        select from onceward.pauses pause
        where app = _app and pause.command in (sent.command, '') and pause.scope in (sent.scope, chr(10))));
  end if;
end
$$;

CREATE FUNCTION onceward.take_over_a7d15406(_app text, _commands text[], _dead text[], _lease_ms double precision) RETURNS TABLE(line bigint, command text, scope text, claimed boolean)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
declare
  _leased bigint[] := array(
    select seq from unnest(_commands) as own (name) cross join lateral (
      select seq from onceward.pending
      where app = _app and command = own.name and due_at > now() and due_at <= (statement_timestamp() + _lease_ms::float8 * interval '1 ms')
        and (ready_at <= now() or status = 'running')
      order by due_at desc limit 20000) p);
  _claims bigint[] := array(
    select seq from onceward.pending
    where seq = any(_leased) and status = 'running' and crashes = 0 and left(fence::text, 8) = any(_dead)
    for update skip locked);
begin
  -- It is a statement of its own, so that it sees each intent that was committed before the row was locked.
  -- The fence stays, so an owner that is alive after all renews its claim, unless another has been made.
  return query
  with ended as (
    update onceward.pending p set ready_at = now(), due_at = now()
    where seq = any(_claims)
      and not exists (select from onceward.steps where seq = p.seq and state = 'in_doubt' offset 0)
    returning line, command, scope)
  select line, command::text, scope::text, true from ended;

  return query
  select line, command::text, scope::text, false from onceward.pending p
  where seq = any(_leased) and status = 'queued' and ready_at <= now() and place is not null
    and not exists (select from onceward.pending ahead where ahead.line = p.line and ahead.place < p.place offset 0)
  order by ready_at, seq;
end
$$;

CREATE FUNCTION onceward.take_supersessions_a381ba39(_app text, _limit integer, OUT seqs bigint[], OUT more boolean, OUT "olderWorker" text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _ids bigint[];
  _last record;
  _successor text;
  _earlier bigint[];
  _locked bigint[];
  _kept integer := 0;
begin
  seqs := '{}';
  more := false;
  if not exists (select from onceward.supersessions where app = _app) then return; end if;
  select name into "olderWorker" from onceward.workers where app = _app and format < 2 and not stopped and seen_at > now() - interval '30 s' limit 1;
  if "olderWorker" is not null then return; end if;
  _ids := array(select id from onceward.supersessions where app = _app order by id limit _limit for update skip locked);
  for _last in
    with taken as (delete from onceward.supersessions where app = _app and id = any(_ids) returning *)
    select distinct on (line, command) * from taken order by line, command, seq desc
  loop
    with unfinished as materialized (
      select seq, command, request_id, begun from onceward.pending where line = _last.line
    ), latest as (
      select seq, request_id from unfinished where command = _last.command
      union all select _last.seq, _last.request_id order by 1 desc limit 1)
    select request_id, array(
      select seq from unfinished where command = _last.command and seq < latest.seq and not begun)
    into _successor, _earlier from latest;
    continue when cardinality(_earlier) = 0;
    _locked := array(
      select seq from onceward.pending where seq = any(_earlier) and status <> 'running' and not begun
      order by seq limit _limit - cardinality(seqs) for update skip locked);
    seqs := seqs || _locked;
    insert into onceward.history (seq, event, detail) select unnest(_locked), 'cancelled', 'superseded by ' || _successor;
    continue when cardinality(_locked) = cardinality(_earlier);
    _kept := _kept + 1;
    insert into onceward.supersessions (app, seq, line, command, request_id, noted_at)
    values (_app, _last.seq, _last.line, _last.command, _last.request_id, _last.noted_at);
  end loop;
  more := cardinality(seqs) = _limit or (cardinality(_ids) = _limit and _kept < _limit);
end
$$;

CREATE FUNCTION onceward.take_turns_2830eec5(_app text, _throttle text, _count integer, _per_ms double precision, _concurrency integer, _per_scope boolean, _stale_ms double precision, _lease_ms double precision, _ahead_ms double precision, _reports jsonb, _asks jsonb, _commands text[], _rooms integer[], _most_woken integer, _after text) RETURNS jsonb
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _prefix text := _app || ' ' || _throttle || ' ';
  _end text := _app || ' ' || _throttle || '!';
  _span interval := (_per_ms + 2) * interval '1 ms';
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
    case when "startedAgoMs" is not null then _now - "startedAgoMs" * interval '1 ms' + _span
      when not ended then (
        select counts_until from onceward.turns t where (t.app, t.throttle, t.scope, t.id) = (_app, _throttle, part, report.id))
      end,
    case when _concurrency is not null and not ended then _now + _lease_ms * interval '1 ms' end, _now + "pauseMs" * interval '1 ms'
  from jsonb_to_recordset(_reports) as report (id uuid, part text, "startedAgoMs" float8, ended boolean, "pauseMs" float8)
  on conflict (app, throttle, scope, id) do update
  set (counts_until, runs_until, paused_until) = (excluded.counts_until, excluded.runs_until, excluded.paused_until);
  delete from onceward.turns where app = _app and throttle = _throttle
    and scope = any(array(select distinct report ->> 'part' from jsonb_array_elements(_reports) report))
    and coalesce(greatest(counts_until, runs_until, paused_until) <= _now, true);

  _waiting := exists (
    select from onceward.pending where (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _prefix and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _end and throttled_by is not null);
  if _waiting or _asks <> '[]' then
    select name into _older from onceward.workers where app = _app and format < 2 and not stopped and seen_at > now() - interval '30 s' limit 1;
  end if;

  for _ask in select * from jsonb_to_recordset(_asks) as ask (part text, count integer, ahead boolean) loop
    _part := _ask.part;
    _times := onceward.turn_times_97ab5006(_app, _throttle, _part, _count, _concurrency, _ask.count, _now);
    _next := (select min(at) from unnest(_times) at where at > _now);
    _times := case
      when _older is not null then '{}'
      -- Those that wait in Postgres are woken this far ahead of their turns, so it must look further to pass them.
      when _ask.ahead then array(select at from unnest(_times) at where at <= _now + 2 * _ahead_ms * interval '1 ms')
      when _waiting and (not _per_scope or exists (
        select from onceward.pending where throttled_by is not null
          and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _prefix || _part || chr(10) and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _prefix || _part || chr(11))) then '{}'
      else array(select at from unnest(_times) at where at <= _now + 0 * interval '1 ms') end;
    
  with made as materialized (select gen_random_uuid() as id, at, rank from unnest(_times) with ordinality as t (at, rank)),
  stored as (
    insert into onceward.turns (id, app, throttle, scope, counts_until, runs_until)
    select id, _app, _throttle, _part, at + _stale_ms * interval '1 ms' + _span,
      case when _concurrency is not null then at + _lease_ms * interval '1 ms' end
    from made)
  select coalesce(jsonb_agg(
    jsonb_build_object('id', id, 'part', _part, 'inMs', date_part('epoch', at - _now) * 1000) || coalesce(_woken -> (rank::int - 1), '{}')
    order by rank), '[]')
  into _made from made;
    _answers := _answers || jsonb_build_object('turns', _made, 'nextInMs', date_part('epoch', _next - _now) * 1000);
  end loop;

  _next := null;
  if _waiting and _older is null and _left > 0 and not _per_scope then
    _part := '';
    _times := onceward.turn_times_97ab5006(_app, _throttle, _part, _count, _concurrency, _left, _now);
    _shared := array(select at from unnest(_times) at where at <= _now + _ahead_ms * interval '1 ms');
    _next := _times[cardinality(_shared) + 1];
    _left := cardinality(_shared);
  end if;
  if _waiting and _older is null and _left > 0 then
    _key := _prefix || _after;
    for _step in 1..256 loop
      select (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) into _key from onceward.pending
      where (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= coalesce(_key || chr(1), _prefix) and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _end and throttled_by is not null
      order by 1 limit 1;
      _complete := _wrapped and (_key is null or (_key collate "C" > _prefix || _after) is true);
      exit when _complete;
      _wrapped := _wrapped or _key is null;
      continue when _key is null;
      _seen := _key;
      _scope := split_part(substr(_key, length(_prefix) + 1), chr(10), 1);
      continue when split_part(_key, chr(10), 2) <> all(_commands)
        or exists (
    select from onceward.pauses pause
    where pause.app = _app and pause.command in (split_part(_key, chr(10), 2), '') and pause.scope in (_scope, chr(10)));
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
        _times := onceward.turn_times_97ab5006(_app, _throttle, _part, _count, _concurrency, least(_portion, _left), _now);
        _shared := array(select at from unnest(_times) at where at <= _now + _ahead_ms * interval '1 ms');
        _next := least(_next, _times[cardinality(_shared) + 1]);
      end if;
      continue when cardinality(_shared) = 0;
      with woken as (
        update onceward.pending set throttled_by = null, ready_at = now(), due_at = _now + _lease_ms * interval '1 ms'
        where seq = any(array(
          select seq from onceward.pending where (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) = _key and throttled_by is not null
          order by seq limit least(_portion, _rooms[_command], cardinality(_shared)) for update skip locked))
        returning seq, line, command, scope, untried is false or crashes > 0 as tried)
      select coalesce(jsonb_agg(
        jsonb_build_object('line', line::text, 'command', command, 'scope', scope, 'tried', tried) order by seq), '[]')
      into _woken from woken;
      _times := _shared[:jsonb_array_length(_woken)];
      _shared := _shared[cardinality(_times) + 1:];
      _left := _left - cardinality(_times);
      _rooms[_command] := _rooms[_command] - cardinality(_times);
      
  with made as materialized (select gen_random_uuid() as id, at, rank from unnest(_times) with ordinality as t (at, rank)),
  stored as (
    insert into onceward.turns (id, app, throttle, scope, counts_until, runs_until)
    select id, _app, _throttle, _part, at + _stale_ms * interval '1 ms' + _span,
      case when _concurrency is not null then at + _lease_ms * interval '1 ms' end
    from made)
  select coalesce(jsonb_agg(
    jsonb_build_object('id', id, 'part', _part, 'inMs', date_part('epoch', at - _now) * 1000) || coalesce(_woken -> (rank::int - 1), '{}')
    order by rank), '[]')
  into _made from made;
      _all_woken := _all_woken || _made;
    end loop;
    if _left > 0 and not _complete then _after := substr(_seen, length(_prefix) + 1); end if;
  end if;
  return jsonb_build_object('answers', _answers, 'woken', _all_woken, 'waiting', _waiting, 'after', _after,
    'nextInMs', date_part('epoch', _next - _now) * 1000, 'olderWorker', _older);
end
$$;

CREATE FUNCTION onceward.tidy_throttles_d75e0404(_app text, _most integer) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _name text;
  _freed integer := 0;
begin
  delete from onceward.turns where (app, throttle, scope, id) in (
    select app, throttle, scope, id from onceward.turns
    where app = _app and coalesce(greatest(counts_until, runs_until, paused_until) <= now(), true) for update skip locked);
  loop
    select throttled_by into _name from onceward.pending
    where (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _app || ' ' || coalesce(_name || '!', '') and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _app || '!'
      and throttled_by is not null
    order by (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) limit 1;
    exit when _name is null or _freed > 0;
    continue when exists (select from onceward.workers where app = _app and _name = any(throttles) and not stopped and seen_at > now() - interval '30 s');
    update onceward.pending set throttled_by = null, due_at = ready_at where seq = any(array(
      select seq from onceward.pending where throttled_by is not null
        and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) >= _app || ' ' || _name || ' ' and (app || ' ' || throttled_by || ' ' || scope || chr(10) || command) < _app || ' ' || _name || '!'
      limit _most for update skip locked));
    get diagnostics _freed = row_count;
  end loop;
  return _freed;
end
$$;

CREATE FUNCTION onceward.touch_results_cc259424(_app text, _seqs bigint[], OUT kept integer) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  update onceward.finished set attempts = attempts where seq = any(array(
    select seq from onceward.finished where seq = any(_seqs) order by seq for update));
  get diagnostics kept = row_count;
end
$$;

CREATE FUNCTION onceward.turn_times_97ab5006(_app text, _throttle text, _part text, _count integer, _concurrency integer, _wanted integer, _now timestamp with time zone) RETURNS timestamp with time zone[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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
$$;

CREATE FUNCTION onceward.write_steps(_seqs bigint[], _claims jsonb, _lease_ms double precision, _steps json) RETURNS text[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION onceward.write_steps_386a2845(_seqs bigint[], _claims jsonb, _lease_ms double precision, _steps json) RETURNS text[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _ends_at timestamptz := statement_timestamp() + _lease_ms * interval '1 ms';
  _held text[];
begin
  with held as (
    update onceward.pending set begun = true, ready_at = _ends_at, due_at = case when if_lost is null then _ends_at end
    where seq = any(_seqs) and _claims ? (seq || ' ' || fence) returning seq || ' ' || fence as claim)
  select coalesce(array_agg(claim), '{}') into _held from held;

  insert into onceward.steps as old
    (seq, name, kind, state, position, sends, request, outcome, first_sent_at, last_sent_at, wake_at, checks_value)
  select seq, name, kind, state, position, sends, request, outcome, sent_at, sent_at,
    to_timestamp("wakeAtMs" / 1000), "checksValue" is true
  from json_to_recordset(_steps) as step
    (seq bigint, claim text, name text, kind text, state text, position int, sends int, request text, outcome text,
      "wakeAtMs" float8, "checksValue" boolean),
    lateral (select case when state = 'in_doubt' then clock_timestamp() end as sent_at) now
  where (claim in (select unnest(_held))) is true
  on conflict (seq, name) do update
  set state = excluded.state, sends = excluded.sends, outcome = excluded.outcome, written_at = excluded.written_at,
    checks_value = excluded.checks_value,
    first_sent_at = case when excluded.sends > 0 then coalesce(old.first_sent_at, excluded.first_sent_at) end,
    last_sent_at = coalesce(excluded.last_sent_at, old.last_sent_at);
  return _held;
end
$$;

CREATE SEQUENCE onceward.arrival
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE onceward.bulk_actions (
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    done integer DEFAULT 0 NOT NULL,
    changed integer DEFAULT 0 NOT NULL,
    busy integer DEFAULT 0 NOT NULL,
    finished boolean DEFAULT false NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    plan text NOT NULL
);

CREATE TABLE onceward.children (
    parent_seq bigint NOT NULL,
    child_seq bigint NOT NULL,
    "position" integer NOT NULL,
    awaited boolean NOT NULL,
    created boolean NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    step text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE onceward.counters (
    app text NOT NULL COLLATE pg_catalog."C",
    at timestamp with time zone NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL
);

CREATE TABLE onceward.events (
    number bigint NOT NULL,
    seq bigint NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    id uuid NOT NULL,
    orphaned boolean DEFAULT false NOT NULL,
    scope text NOT NULL,
    request_id text NOT NULL,
    entity text,
    type text NOT NULL,
    data text NOT NULL
);

ALTER TABLE onceward.events ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.events_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.finished (
    seq bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    attempts integer NOT NULL,
    status text NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    entity text COLLATE pg_catalog."C",
    input text NOT NULL,
    outcome text NOT NULL,
    progress text,
    CONSTRAINT finished_status_check CHECK ((status = ANY (ARRAY['succeeded'::text, 'rejected'::text, 'cancelled'::text])))
);

CREATE TABLE onceward.history (
    seq bigint NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    event text NOT NULL,
    detail text,
    actor text,
    note text
);

ALTER TABLE onceward.history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.holders (
    server_started_at timestamp with time zone DEFAULT pg_postmaster_start_time() NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE onceward.installation (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    watch_secret text DEFAULT ((gen_random_uuid())::text || (gen_random_uuid())::text)
);

CREATE TABLE onceward.migrations (
    version integer NOT NULL,
    name text NOT NULL,
    oldest_code integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE onceward.notices (
    id bigint NOT NULL,
    seq bigint,
    app text NOT NULL COLLATE pg_catalog."C",
    scope text COLLATE pg_catalog."C",
    request_id text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

ALTER TABLE onceward.notices ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.notices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.outbox (
    event bigint NOT NULL,
    line bigint NOT NULL,
    retry_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    sink text NOT NULL COLLATE pg_catalog."C",
    last_error text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

CREATE TABLE onceward.pause_log (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    event text NOT NULL,
    command text COLLATE pg_catalog."C",
    scope text COLLATE pg_catalog."C",
    actor text NOT NULL,
    note text,
    CONSTRAINT pause_log_event_check CHECK ((event = ANY (ARRAY['paused'::text, 'resumed'::text])))
);

ALTER TABLE onceward.pause_log ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.pause_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

ALTER TABLE onceward.pauses ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.pauses_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.quarantine (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    origin text NOT NULL,
    source text,
    scope text COLLATE pg_catalog."C",
    request_id text COLLATE pg_catalog."C",
    code text NOT NULL,
    reason text NOT NULL,
    body bytea NOT NULL,
    size integer NOT NULL,
    state text DEFAULT 'waiting'::text NOT NULL,
    closed_at timestamp with time zone,
    actor text,
    note text,
    CONSTRAINT quarantine_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'admitted'::text, 'discarded'::text])))
);

ALTER TABLE onceward.quarantine ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.quarantine_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

ALTER TABLE onceward.schedules ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.schedules_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.signals (
    arrival bigint NOT NULL,
    sent_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    kept_at timestamp with time zone DEFAULT now() NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    signal_id text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    consumed_by text COLLATE pg_catalog."C"
);

ALTER TABLE onceward.signals ALTER COLUMN arrival ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.signals_arrival_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.sink_leases (
    app text NOT NULL COLLATE pg_catalog."C",
    sink text NOT NULL COLLATE pg_catalog."C",
    owner uuid NOT NULL,
    ends_at timestamp with time zone NOT NULL
);

CREATE TABLE onceward.steps (
    seq bigint NOT NULL,
    written_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    first_sent_at timestamp with time zone,
    last_sent_at timestamp with time zone,
    "position" integer NOT NULL,
    sends integer NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    request text,
    outcome text,
    wake_at timestamp with time zone,
    checks_value boolean DEFAULT false NOT NULL
);

CREATE TABLE onceward.supersessions (
    id bigint NOT NULL,
    seq bigint NOT NULL,
    line bigint NOT NULL,
    noted_at timestamp with time zone DEFAULT now() NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    command text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

ALTER TABLE onceward.supersessions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.supersessions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE onceward.turns (
    id uuid NOT NULL,
    counts_until timestamp with time zone,
    runs_until timestamp with time zone,
    paused_until timestamp with time zone,
    app text NOT NULL COLLATE pg_catalog."C",
    throttle text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

CREATE TABLE onceward.workers (
    id uuid NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    commands text[] NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    stopped boolean DEFAULT false NOT NULL,
    format integer DEFAULT 1 NOT NULL,
    throttles text[] DEFAULT '{}'::text[] NOT NULL,
    hide text[],
    sinks text[],
    schedules text[] DEFAULT '{}'::text[] NOT NULL
);

CREATE TABLE public.effects (
    request_id text,
    step text
);

COPY onceward.bulk_actions (created_at, "position", done, changed, busy, finished, app, id, plan) FROM stdin;
2026-12-29 22:56:13.270161+00	10	1	0	0	t	two	bulk	{"action":"redrive","app":"two","asOf":"2026-12-29T22:56:13.253Z","filter":{"status":"parked"}}
\.

COPY onceward.children (parent_seq, child_seq, "position", awaited, created, app, step, scope, request_id, command) FROM stdin;
6	7	0	t	t	two	wait	acme	early-child	note
6	2	1	t	f	two	wait	acme	late-child	note
\.

COPY onceward.counters (app, at, name, count) FROM stdin;
two	2026-12-29 22:56:10+00	backlog	0
\.

COPY onceward.events (number, seq, created_at, id, orphaned, scope, request_id, entity, type, data) FROM stdin;
1	7	2026-12-29 22:56:12.924947+00	37d0890f-e511-4bdc-86cb-faa9b6683172	f	acme	early-child	\N	written	null
2	11	2026-12-29 22:56:13.06521+00	ba5783d1-3dd5-4f0f-909a-a6a1d38c20bf	f	acme	onceward:child:tick:put:2026-12-29T22:56:13.030Z	\N	written	null
3	15	2026-12-29 22:56:13.218258+00	605a54e8-1730-4307-b0ba-501bb863498f	f	acme	had-its-turn	\N	written	null
\.

COPY onceward.finished (seq, created_at, finished_at, attempts, status, app, scope, request_id, command, entity, input, outcome, progress) FROM stdin;
1	2026-12-29 22:56:12.737606+00	2026-12-29 22:56:12.811335+00	1	succeeded	two	acme	done	waiter	\N	"signal"	"go 1"	{"stage":"waiting"}
7	2026-12-29 22:56:12.899245+00	2026-12-29 22:56:12.922912+00	1	succeeded	two	acme	early-child	note	\N	"a"	"a"	\N
11	2026-12-29 22:56:13.027674+00	2026-12-29 22:56:13.064495+00	1	succeeded	two	acme	onceward:child:tick:put:2026-12-29T22:56:13.030Z	note	\N	"tick"	"tick"	\N
13	2026-12-29 22:56:13.182999+00	2026-12-29 22:56:13.197374+00	0	cancelled	two	acme	superseded	latest	one	"first"	null	\N
15	2026-12-29 22:56:13.206008+00	2026-12-29 22:56:13.217451+00	1	succeeded	two	acme	had-its-turn	limited	\N	"first"	"first"	\N
\.

COPY onceward.history (seq, id, at, event, detail, actor, note) FROM stdin;
10	1	2026-12-29 22:56:13.012674+00	parked	Error: Broken.	\N	\N
11	2	2026-12-29 22:56:13.037479+00	fired	put	library	\N
13	3	2026-12-29 22:56:13.19428+00	cancelled	superseded by being-superseded	\N	\N
10	4	2026-12-29 22:56:13.276273+00	redriven	in the bulk action bulk	operator	For the dump
\.

COPY onceward.holders (server_started_at, app, holder) FROM stdin;
2026-12-29 22:56:12.38667+00	two	0000dead
\.

COPY onceward.installation (id, watch_secret) FROM stdin;
7bb980af-d7f6-4282-a327-a2729aaff6b7	c0e29881-4863-45e1-a572-88832429c4642ea6b3f9-9e23-4b7a-9fb5-47660e0ae362
\.

COPY onceward.keys (seq, created_at, expired_at, app, scope, request_id, command, fingerprint) FROM stdin;
1	2026-12-29 22:56:12.737606+00	\N	two	acme	done	waiter	1:DAGdAwFjNidbyW00iP3CHAE6wbtu12zBEnFVhCOJ5dQ
2	2026-12-29 22:56:12.824571+00	\N	two	acme	late-child	note	1:u6hOA3As2khqt4-n4y8G7Y7xJKLnbOY0O1HE90NJMOU
3	2026-12-29 22:56:12.829166+00	\N	two	acme	asleep	waiter	1:w7zHYLoTuLaR4FvobYLtb5C-NplbXmFx6KOsdx9Y1wQ
4	2026-12-29 22:56:12.833377+00	\N	two	acme	listening	waiter	1:DAGdAwFjNidbyW00iP3CHAE6wbtu12zBEnFVhCOJ5dQ
5	2026-12-29 22:56:12.84366+00	\N	two	acme	signalled	waiter	1:DAGdAwFjNidbyW00iP3CHAE6wbtu12zBEnFVhCOJ5dQ
6	2026-12-29 22:56:12.850375+00	\N	two	acme	parent	waiter	1:Hj0ZSgQNYvvOJ4ph4qV9867KhGrlROJW7l0AsVcWWkY
7	2026-12-29 22:56:12.899245+00	\N	two	acme	early-child	note	1:lkP6SQIbNX3YbCgIBKOd5myn51p58GaE99gCKBQ7-GM
10	2026-12-29 22:56:12.986842+00	\N	two	acme	redriven	fragile	1:1rO_GNEbDX8uXE_rwEpnU6_pohjYMVX9iNNPcQ4cOwI
11	2026-12-29 22:56:13.027674+00	\N	two	acme	onceward:child:tick:put:2026-12-29T22:56:13.030Z	note	1:5Y_7ucAYwhnKykbR-twWYytxTmxbYDzFgPpiQJzqKc0
12	2026-12-29 22:56:13.180214+00	\N	two	paused	held	note	1:abP7JZbSxK6RV-Jh6fHq4CLlRF7oU_0JbIKjKmaYZko
13	2026-12-29 22:56:13.182999+00	\N	two	acme	superseded	latest	1:BF7W2F3NMe-rQdnNpgv3yCsjxlcmfx6C5ldAZT_gk3g
14	2026-12-29 22:56:13.19022+00	\N	two	acme	being-superseded	latest	1:ydSQFdgo4_xP2gYqsrYdbYoLevE7RnTAEs5ouyFJwT4
15	2026-12-29 22:56:13.206008+00	\N	two	acme	had-its-turn	limited	1:6nwG94SxMGgtC1RhEziN8xAQHTuM5sUza9rZdjFdbv8
16	2026-12-29 22:56:13.220525+00	\N	two	acme	throttled	limited	1:CgWNzxLebQbvdcIyKUw-BaHNvIXR9JMfADO2edxvJxY
18	2026-12-29 22:56:13.290498+00	\N	two	acme	latest	latest	1:jtUvzAD4kKKxrva3YDPEI5aFZoUjWW_z5QwSERweJHI
\.

COPY onceward.migrations (version, name, oldest_code, applied_at) FROM stdin;
1	0001_first_version	1	2026-12-29 22:56:12.526066+00
2	0002_second_version	1	2026-12-29 22:56:12.569418+00
3	0003_index_by_scope	1	2026-12-29 22:56:12.620669+00
4	0004_index_throttled	1	2026-12-29 22:56:12.630056+00
5	0005_index_parked	1	2026-12-29 22:56:12.638611+00
\.

COPY onceward.notices (id, seq, app, scope, request_id) FROM stdin;
4	\N	two	acme	signalled
\.

COPY onceward.outbox (event, line, retry_at, attempts, app, sink, last_error) FROM stdin;
1	-2006410197817674124	2026-12-29 22:56:13.400131+00	2	two	webhook	Error: The receiver answered 500.
2	3729604570104653216	2026-12-29 22:56:13.301426+00	1	two	webhook	Error: The receiver answered 500.
3	4407338768887522427	\N	0	two	webhook	\N
\.

COPY onceward.pause_log (id, at, app, event, command, scope, actor, note) FROM stdin;
1	2026-12-29 22:56:13.071542+00	two	paused	note	paused	operator	For the dump
\.

COPY onceward.pauses (paused_at, app, command, scope, actor, note, id) FROM stdin;
2026-12-29 22:56:13.068907+00	two	note	paused	operator	For the dump	1
\.

COPY onceward.pending (seq, line, place, created_at, ready_at, due_at, fence, attempts, crashes, abandons, entity_known, delayed, begun, status, if_lost, reason, app, scope, request_id, command, entity, input, trace, last_error, interruptions, suspended_on, progress, workflow_state, untried, throttled_by) FROM stdin;
2	5923000899463050863	\N	2026-12-29 22:56:12.824571+00	2200-01-01 00:00:00+00	2200-01-01 00:00:00+00	e2b4b83a-bc49-4407-bdb5-ff1e4f719a69	0	0	0	t	t	f	queued	\N	\N	two	acme	late-child	note	\N	"b"	\N	\N	0	\N	\N	\N	\N	\N
4	-7830656195271656771	0	2026-12-29 22:56:12.833377+00	2126-12-05 22:56:12.900025+00	2126-12-05 22:56:12.900025+00	ed8df321-be96-45ee-92b5-d3d32827be10	0	0	0	t	f	t	queued	\N	\N	two	acme	listening	waiter	\N	"signal"	\N	\N	0	wait	{"stage":"waiting"}	{"beganAt":1798584972849}	\N	\N
3	-5128162178937928011	0	2026-12-29 22:56:12.829166+00	2200-01-01 00:00:00.002505+00	2200-01-01 00:00:00.002505+00	88a56333-4171-4805-bd68-ad20d257ee91	0	0	0	t	f	t	queued	\N	\N	two	acme	asleep	waiter	\N	"time"	\N	\N	0	wait	{"stage":"waiting"}	{"beganAt":1798584972840}	\N	\N
5	4985261769851272414	0	2026-12-29 22:56:12.84366+00	2126-12-05 22:56:12.899157+00	2126-12-05 22:56:12.899157+00	0c21e445-cf6b-4892-ab06-4e1107515ab6	0	0	0	t	f	t	queued	\N	\N	two	acme	signalled	waiter	\N	"signal"	\N	\N	0	wait	{"stage":"waiting"}	{"beganAt":1798584972860}	\N	\N
6	1419986317042070402	0	2026-12-29 22:56:12.850375+00	2026-12-29 22:56:13.917693+00	2026-12-29 22:56:13.917693+00	029e9d7a-de15-4e81-bc58-b3a8b32242fc	0	0	0	t	f	t	queued	\N	\N	two	acme	parent	waiter	\N	"children"	\N	\N	0	wait	{"stage":"waiting"}	{"beganAt":1798584972860}	\N	\N
12	-8053686856883979166	12	2026-12-29 22:56:13.180214+00	2026-12-29 22:56:13.180214+00	2026-12-29 22:56:13.180214+00	39106903-b335-4d28-aedf-e2b11c9fbd4a	0	0	0	t	f	f	queued	\N	\N	two	paused	held	note	\N	"held"	\N	\N	0	\N	\N	\N	t	\N
14	-399765820199270520	\N	2026-12-29 22:56:13.19022+00	2200-01-01 00:00:00+00	2200-01-01 00:00:00+00	6dba8dcc-dc36-4662-ab6a-bf2e357a9e8f	0	0	0	t	t	f	queued	\N	\N	two	acme	being-superseded	latest	one	"second"	\N	\N	0	\N	\N	\N	\N	\N
16	-1704716705973168768	16	2026-12-29 22:56:13.220525+00	2026-12-29 22:56:13.229033+00	\N	e7d7baf3-449c-4f13-94ab-8d8f67d7d4f8	0	0	0	t	f	f	queued	\N	\N	two	acme	throttled	limited	\N	"throttled"	\N	\N	0	\N	\N	\N	\N	provider
10	6281769511624087238	17	2026-12-29 22:56:12.986842+00	2026-12-29 22:56:13.275292+00	2026-12-29 22:56:13.275292+00	8d95fa78-af94-4528-9bb0-e0956b624817	0	0	0	t	f	f	queued	\N	\N	two	acme	redriven	fragile	\N	"redriven"	\N	Error: Broken.	0	\N	\N	\N	\N	\N
18	-399765820199270520	18	2026-12-29 22:56:13.290498+00	2026-12-29 22:56:13.290498+00	2026-12-29 22:56:13.2985+00	d1d1250f-6150-4b1f-bc35-dcfacd768a00	0	0	0	t	f	f	queued	\N	\N	two	acme	latest	latest	one	"third"	\N	\N	0	\N	\N	\N	\N	\N
\.

COPY onceward.quarantine (id, created_at, app, digest, origin, source, scope, request_id, code, reason, body, size, state, closed_at, actor, note) FROM stdin;
\.

COPY onceward.schedules (id, next_at, due_at, last_at, app, scope, name, command, digest, cron, time_zone, missed, overlap, input, problem) FROM stdin;
1	2028-02-29 00:00:00+00	2028-02-29 00:00:00+00	\N	two		defined	note	sha256:VwDdDfQ-FFSgOZzFgN8cHtibQN7KQYErnZsFeYo6Qrk	0 0 29 2 *	UTC	latest	allow	"tick"	\N
2	2028-02-28 23:00:00+00	2028-02-28 23:00:00+00	2026-12-29 22:56:13.03+00	two	acme	put	note	\N	0 0 29 2 *	Europe/Berlin	latest	allow	"tick"	\N
\.

COPY onceward.signals (arrival, sent_at, kept_at, app, scope, request_id, signal_id, command, name, value, consumed_by) FROM stdin;
1	2026-12-29 22:56:12.727698+00	2026-12-29 22:56:12.72+00	two	acme	done	go	waiter	go	1	wait
2	2026-12-29 22:56:13.284339+00	2026-12-29 22:56:13.283254+00	two	acme	not-yet-sent	go	waiter	go	3	\N
3	2026-12-29 22:56:13.295597+00	2026-12-29 22:56:13.290498+00	two	acme	signalled	first	waiter	go	2	\N
\.

COPY onceward.sink_leases (app, sink, owner, ends_at) FROM stdin;
two	webhook	ae6316f2-125b-4e39-adcb-3d0f040dd669	2026-12-29 22:56:13.246544+00
\.

COPY onceward.steps (seq, written_at, first_sent_at, last_sent_at, "position", sends, kind, state, name, request, outcome, wake_at, checks_value) FROM stdin;
1	2026-12-29 22:56:12.782466+00	\N	\N	0	0	transaction	done	begin	\N	null	\N	f
1	2026-12-29 22:56:12.790088+00	2026-12-29 22:56:12.78753+00	2026-12-29 22:56:12.78753+00	1	1	call	done	ask	null	"asked"	\N	t
1	2026-12-29 22:56:12.792889+00	\N	\N	2	0	progress	done	stage	\N	{"stage":"waiting"}	\N	f
1	2026-12-29 22:56:12.801819+00	\N	\N	3	0	signal	done	wait	{"on":["go"],"cancellable":false,"until":"2126-12-05T22:56:12.795Z"}	{"kind":"signal","name":"go","value":1}	2126-12-05 22:56:12.795+00	f
3	2026-12-29 22:56:12.856849+00	\N	\N	0	0	transaction	done	begin	\N	null	\N	f
4	2026-12-29 22:56:12.873238+00	\N	\N	0	0	transaction	done	begin	\N	null	\N	f
3	2026-12-29 22:56:12.874889+00	2026-12-29 22:56:12.862591+00	2026-12-29 22:56:12.862591+00	1	1	call	done	ask	null	"asked"	\N	t
5	2026-12-29 22:56:12.876516+00	\N	\N	0	0	transaction	done	begin	\N	null	\N	f
6	2026-12-29 22:56:12.880267+00	\N	\N	0	0	transaction	done	begin	\N	null	\N	f
3	2026-12-29 22:56:12.884333+00	\N	\N	2	0	progress	done	stage	\N	{"stage":"waiting"}	\N	f
4	2026-12-29 22:56:12.889267+00	2026-12-29 22:56:12.884252+00	2026-12-29 22:56:12.884252+00	1	1	call	done	ask	null	"asked"	\N	t
5	2026-12-29 22:56:12.889321+00	2026-12-29 22:56:12.884313+00	2026-12-29 22:56:12.884313+00	1	1	call	done	ask	null	"asked"	\N	t
6	2026-12-29 22:56:12.889332+00	2026-12-29 22:56:12.884324+00	2026-12-29 22:56:12.884324+00	1	1	call	done	ask	null	"asked"	\N	t
3	2026-12-29 22:56:12.891859+00	\N	\N	3	0	sleep	waiting	wait	{"cancellable":false,"until":"2200-01-01T00:00:00.000Z"}	\N	2200-01-01 00:00:00+00	f
4	2026-12-29 22:56:12.892699+00	\N	\N	2	0	progress	done	stage	\N	{"stage":"waiting"}	\N	f
5	2026-12-29 22:56:12.892749+00	\N	\N	2	0	progress	done	stage	\N	{"stage":"waiting"}	\N	f
6	2026-12-29 22:56:12.89276+00	\N	\N	2	0	progress	done	stage	\N	{"stage":"waiting"}	\N	f
4	2026-12-29 22:56:12.902647+00	\N	\N	3	0	signal	waiting	wait	{"on":["go"],"cancellable":false,"until":"2126-12-05T22:56:12.898Z"}	\N	2126-12-05 22:56:12.898+00	f
5	2026-12-29 22:56:12.90745+00	\N	\N	3	0	signal	waiting	wait	{"on":["go"],"cancellable":false,"until":"2126-12-05T22:56:12.898Z"}	\N	2126-12-05 22:56:12.898+00	f
6	2026-12-29 22:56:12.91571+00	\N	\N	3	0	children	waiting	wait	{"count":2,"cancellable":false}	\N	\N	f
\.

COPY onceward.supersessions (id, seq, line, noted_at, app, command, request_id) FROM stdin;
3	18	-399765820199270520	2026-12-29 22:56:13.290498+00	two	latest	latest
\.

COPY onceward.turns (id, counts_until, runs_until, paused_until, app, throttle, scope) FROM stdin;
8a3bd89a-99d2-47af-84e4-1d5ddce581a9	2026-12-29 22:56:18.21882+00	\N	\N	two	provider	
\.

COPY onceward.workers (id, app, name, commands, started_at, seen_at, stopped, format, throttles, hide, sinks, schedules) FROM stdin;
b15f1fe5-43f1-46cc-97c9-81e4ea0808ea	two	worker	{note,waiter,limited,latest,fragile}	2026-12-29 22:56:12.705369+00	2026-12-29 22:56:13.246356+00	t	2	{provider}	{}	{webhook}	{sha256:VwDdDfQ-FFSgOZzFgN8cHtibQN7KQYErnZsFeYo6Qrk}
\.

COPY public.effects (request_id, step) FROM stdin;
done	begin
asleep	begin
listening	begin
signalled	begin
parent	begin
early-child	write
onceward:child:tick:put:2026-12-29T22:56:13.030Z	write
had-its-turn	write
\.

SELECT pg_catalog.setval('onceward.arrival', 18, true);

SELECT pg_catalog.setval('onceward.events_number_seq', 3, true);

SELECT pg_catalog.setval('onceward.history_id_seq', 4, true);

SELECT pg_catalog.setval('onceward.notices_id_seq', 4, true);

SELECT pg_catalog.setval('onceward.pause_log_id_seq', 1, true);

SELECT pg_catalog.setval('onceward.pauses_id_seq', 1, true);

SELECT pg_catalog.setval('onceward.quarantine_id_seq', 1, false);

SELECT pg_catalog.setval('onceward.schedules_id_seq', 2, true);

SELECT pg_catalog.setval('onceward.signals_arrival_seq', 3, true);

SELECT pg_catalog.setval('onceward.supersessions_id_seq', 3, true);

ALTER TABLE ONLY onceward.bulk_actions
    ADD CONSTRAINT bulk_actions_pkey PRIMARY KEY (app, id);

ALTER TABLE ONLY onceward.children
    ADD CONSTRAINT children_pkey PRIMARY KEY (parent_seq, awaited, step, "position", child_seq);

ALTER TABLE ONLY onceward.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (app, at, name);

ALTER TABLE ONLY onceward.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (number);

ALTER TABLE ONLY onceward.finished
    ADD CONSTRAINT finished_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY onceward.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (seq, id);

ALTER TABLE ONLY onceward.holders
    ADD CONSTRAINT holders_pkey PRIMARY KEY (app, holder);

ALTER TABLE ONLY onceward.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (id);

ALTER TABLE ONLY onceward.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (app, request_id, scope);

ALTER TABLE ONLY onceward.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY onceward.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (app, id);

ALTER TABLE ONLY onceward.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (app, sink, event);

ALTER TABLE ONLY onceward.pause_log
    ADD CONSTRAINT pause_log_pkey PRIMARY KEY (app, id);

ALTER TABLE ONLY onceward.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (app, command, scope);

ALTER TABLE ONLY onceward.pending
    ADD CONSTRAINT pending_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY onceward.quarantine
    ADD CONSTRAINT quarantine_app_digest_key UNIQUE (app, digest);

ALTER TABLE ONLY onceward.quarantine
    ADD CONSTRAINT quarantine_pkey PRIMARY KEY (id);

ALTER TABLE ONLY onceward.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (app, scope, name);

ALTER TABLE ONLY onceward.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (app, request_id, scope, signal_id);

ALTER TABLE ONLY onceward.sink_leases
    ADD CONSTRAINT sink_leases_pkey PRIMARY KEY (app, sink);

ALTER TABLE onceward.steps
    ADD CONSTRAINT steps_kind_check CHECK ((kind = ANY (ARRAY['transaction'::text, 'call'::text, 'sleep'::text, 'signal'::text, 'children'::text, 'progress'::text]))) NOT VALID;

ALTER TABLE ONLY onceward.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (seq, name);

ALTER TABLE onceward.steps
    ADD CONSTRAINT steps_state_check CHECK ((state = ANY (ARRAY['done'::text, 'rejected'::text, 'abandoned'::text, 'in_doubt'::text, 'not_sent'::text, 'waiting'::text]))) NOT VALID;

ALTER TABLE ONLY onceward.supersessions
    ADD CONSTRAINT supersessions_pkey PRIMARY KEY (app, id);

ALTER TABLE ONLY onceward.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (app, throttle, scope, id);

ALTER TABLE ONLY onceward.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);

CREATE INDEX children_parents ON onceward.children USING btree (child_seq);

CREATE INDEX events_orphaned ON onceward.events USING btree (number) WHERE orphaned;

CREATE INDEX events_request ON onceward.events USING btree (seq);

CREATE INDEX finished_age ON onceward.finished USING btree (app, finished_at);

CREATE INDEX finished_entity ON onceward.finished USING btree (entity) WHERE (entity IS NOT NULL);

CREATE INDEX finished_summary ON onceward.finished USING brin (created_at, scope text_bloom_ops, command text_bloom_ops) WITH (autosummarize='on');

CREATE INDEX finished_unusual ON onceward.finished USING btree (status, seq) WHERE (status <> 'succeeded'::text);

CREATE INDEX keys_tombstones ON onceward.keys USING btree (app, expired_at) WHERE (expired_at IS NOT NULL);

CREATE INDEX outbox_event ON onceward.outbox USING btree (event);

CREATE INDEX outbox_failing ON onceward.outbox USING btree (app, sink, retry_at) WHERE (retry_at IS NOT NULL);

CREATE INDEX pending_by_scope ON onceward.pending USING btree ((((((app || ' '::text) || command) || ' '::text) || scope)), due_at, seq) WHERE (due_at IS NOT NULL);

CREATE INDEX pending_due ON onceward.pending USING btree (app, command, due_at);

CREATE INDEX pending_guards ON onceward.pending USING btree (app, ready_at) WHERE (if_lost IS NOT NULL);

CREATE UNIQUE INDEX pending_line ON onceward.pending USING btree (line, place);

CREATE INDEX pending_parked ON onceward.pending USING btree (app, seq) WHERE (status = 'parked'::text);

CREATE INDEX pending_throttled ON onceward.pending USING btree ((((((((app || ' '::text) || throttled_by) || ' '::text) || scope) || chr(10)) || command)), seq) WHERE (throttled_by IS NOT NULL);

CREATE INDEX quarantine_request ON onceward.quarantine USING btree (app, scope, request_id) WHERE (request_id IS NOT NULL);

CREATE INDEX schedules_defined ON onceward.schedules USING btree (app) WHERE (digest IS NOT NULL);

CREATE INDEX schedules_due ON onceward.schedules USING btree (app, COALESCE(digest, command), due_at);

CREATE INDEX schedules_listed ON onceward.schedules USING btree (app, id);

CREATE INDEX signals_age ON onceward.signals USING btree (app, kept_at);

CREATE INDEX signals_unconsumed ON onceward.signals USING btree (app, request_id, scope, arrival) WHERE (consumed_by IS NULL);

CREATE INDEX supersessions_line ON onceward.supersessions USING btree (line);

