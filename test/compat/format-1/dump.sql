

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

CREATE FUNCTION onceward.expect_rows(actual bigint, expected bigint) RETURNS void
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

SET default_tablespace = '';

SET default_table_access_method = heap;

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

CREATE SEQUENCE onceward.arrival
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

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

CREATE TABLE onceward.installation (
    id uuid DEFAULT gen_random_uuid() NOT NULL
);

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

CREATE TABLE onceward.migrations (
    version integer NOT NULL,
    name text NOT NULL,
    oldest_code integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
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
    CONSTRAINT steps_kind_check CHECK ((kind = ANY (ARRAY['transaction'::text, 'call'::text]))),
    CONSTRAINT steps_state_check CHECK ((state = ANY (ARRAY['done'::text, 'rejected'::text, 'abandoned'::text, 'in_doubt'::text, 'not_sent'::text])))
);

CREATE TABLE onceward.workers (
    id uuid NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    commands text[] NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    stopped boolean DEFAULT false NOT NULL
);

CREATE TABLE public.effects (
    request_id text,
    step text
);

CREATE TABLE public.wallets (
    id text NOT NULL,
    status text,
    balance integer,
    version integer
);

COPY onceward.counters (app, at, name, count) FROM stdin;
one	2026-12-26 10:26:40+00	accepted	1
one	2026-12-26 10:26:40+00	rejected	1
one	2026-12-26 10:26:40+00	backlog	0
\.

COPY onceward.events (number, seq, created_at, id, orphaned, scope, request_id, entity, type, data) FROM stdin;
1	4	2026-12-26 10:26:44.642652+00	ddcfc0db-5506-416f-a3d2-f6114251066d	f	acme	succeeded	wallet:w1	debited	{"balance":900}
2	7	2026-12-26 10:26:44.726638+00	c2987c9f-3c7e-4307-82a0-d686b5da7842	f	acme	onceward:child:tKrIMfkWuSsMpZNippujADlconrW75KgcMcNnCC6qWs	wallet:w1	debited	{"balance":899}
\.

COPY onceward.finished (seq, created_at, finished_at, attempts, status, app, scope, request_id, command, entity, input, outcome) FROM stdin;
4	2026-12-26 10:26:44.618817+00	2026-12-26 10:26:44.640768+00	1	succeeded	one	acme	succeeded	debit	wallet:w1	{"amount":100}	{"balance":900}
5	2026-12-26 10:26:44.649288+00	2026-12-26 10:26:44.687785+00	1	rejected	one	acme	rejected	debit	wallet:w1	{"amount":5000}	{"code":"INSUFFICIENT_FUNDS","message":"The balance is too low.","details":{"balance":900}}
6	2026-12-26 10:26:44.699863+00	2026-12-26 10:26:44.707811+00	1	succeeded	one	acme	parent	note	\N	"é\\u0000😀"	{"input":"é\\u0000😀","child":"onceward:child:tKrIMfkWuSsMpZNippujADlconrW75KgcMcNnCC6qWs"}
7	2026-12-26 10:26:44.702336+00	2026-12-26 10:26:44.72554+00	1	succeeded	one	acme	onceward:child:tKrIMfkWuSsMpZNippujADlconrW75KgcMcNnCC6qWs	debit	wallet:w1	{"amount":1}	{"balance":899}
9	2026-12-26 10:26:44.783746+00	2026-12-26 10:26:44.794611+00	0	cancelled	one	acme	cancelled	debit	wallet:w1	{"amount":2}	null
11	2026-12-26 10:26:44.807784+00	2026-12-26 10:26:44.812298+00	1	succeeded	one	acme	guarded	guard:code	\N	{"to":"a"}	"sent"
13	2026-12-26 10:26:44.825655+00	2026-12-26 10:26:44.830889+00	1	succeeded	one	acme	http	guard:http	\N	{"body":"qlj7qEg2I77TfBsC7fzL3ZpTEjg3wgv6TLQEmZOihy4","method":"POST","path":"/orders","query":"cmPf_uZ1z0BiHZBUfA2OO3DcKWyViW0W8OOn034_Llw"}	{"httpStatus":201,"headers":{"content-type":"application/json","location":"/orders/7"},"body":"{\\"order\\":7}"}
\.

COPY onceward.history (seq, id, at, event, detail, actor, note) FROM stdin;
2	1	2026-12-26 10:26:44.519925+00	parked	INVALID_INPUT: The input is not valid. Too big: expected string to have <=0 characters	\N	\N
3	2	2026-12-26 10:26:44.576479+00	parked	Error: Broken.	\N	\N
8	3	2026-12-26 10:26:44.77872+00	parked	Halt: The call "charge" may have happened, and cannot be checked, caused by Timed out.	\N	\N
9	4	2026-12-26 10:26:44.79652+00	cancelled	\N	operator	Not wanted
12	5	2026-12-26 10:26:44.81886+00	parked	InDoubt: It may have taken effect	\N	\N
\.

COPY onceward.installation (id) FROM stdin;
b5de03ae-3e36-4441-9588-0434e1f85df9
\.

COPY onceward.keys (seq, created_at, expired_at, app, scope, request_id, command, fingerprint) FROM stdin;
1	2026-12-26 10:26:43.376031+00	2026-12-26 10:26:44.421213+00	one	acme	expired	debit	1:xbRr9o16igtwAvv2DaS_q0taAq33OZZfOS4LFTrbKmU
2	2026-12-26 10:26:44.457849+00	\N	one	acme	unhandled	note	1:svYa0lXj9RXBTJaqpprEOC-jOmVt8khILGxL4nxuX44
3	2026-12-26 10:26:44.544764+00	\N	one	acme	exhausted	note	1:YZvWH0PVWMAxl4boAWMKgO7dheh-VLRM9G5o7Wp6FG8
4	2026-12-26 10:26:44.618817+00	\N	one	acme	succeeded	debit	1:QxjdArCRjPKaXuXYlESn92fY-Gb1IIeYNR0WNUourGM
5	2026-12-26 10:26:44.649288+00	\N	one	acme	rejected	debit	1:xbRr9o16igtwAvv2DaS_q0taAq33OZZfOS4LFTrbKmU
6	2026-12-26 10:26:44.699863+00	\N	one	acme	parent	note	1:dFxrofGMn5oSaS5UD0DO4HvxU7KRrQ7jr-SgsX6xC9Q
7	2026-12-26 10:26:44.702336+00	\N	one	acme	onceward:child:tKrIMfkWuSsMpZNippujADlconrW75KgcMcNnCC6qWs	debit	1:j2s2rEd48YMKHqGuLi-JVGXktuyjUNpmdLhb7NJ2c50
8	2026-12-26 10:26:44.743279+00	\N	one	acme	in-doubt	pay	1:ZJqhgHasep3Yq2cHoyiZJc5G3hC6EVsei44vS9k-Wyw
9	2026-12-26 10:26:44.783746+00	\N	one	acme	cancelled	debit	1:tfbMW8319cJJ05RH3zWGbyngotaGkGycUX7BzBSHQqA
10	2026-12-26 10:26:44.803387+00	\N	one	acme	delayed	debit	1:z0-MzbNpubrZnNuSU_raiRHQAsekFB6eE7SxPbJ9-C0
11	2026-12-26 10:26:44.807784+00	\N	one	acme	guarded	guard:code	1:X_SJe01wdWa6tQ9jLuvvsskibkPwUufvchBkuaOiABE
12	2026-12-26 10:26:44.813946+00	\N	one	acme	guard-in-doubt	guard:code	1:7PHTTwJ0Qw4BpN1e2TfmwncrsNQ6IKeSvSykiIvL6-M
13	2026-12-26 10:26:44.825655+00	\N	one	acme	http	guard:http	1:cOA65vElbJLIGN4Ir5N8Z8cm7Z127HMpkifm1CCZG1k
14	2026-12-26 10:26:44.869486+00	\N	one	acme	running	pay	1:IAOl3dJ1Y4_fTyTEeCDv2GwSEn2-gzAVfoNvEL0yYgA
15	2026-12-26 10:26:44.892291+00	\N	one	acme	queued-1	debit	1:KrT-_li8j7WDxNfqAXJ8IbYt_EZ89X5QHjHiApNvyas
16	2026-12-26 10:26:44.894817+00	\N	one	acme	queued-2	debit	1:Bj_5iUnUKgNE4siyGxshXmvS3Jo2uw1I_kxaHUfGfzU
\.

COPY onceward.migrations (version, name, oldest_code, applied_at) FROM stdin;
1	0001_first_version	1	2026-12-26 10:26:43.324881+00
\.

COPY onceward.outbox (event, line, retry_at, attempts, app, sink, last_error) FROM stdin;
2	-5529507514142816242	\N	0	one	webhook	\N
1	-5529507514142816242	2026-12-26 10:26:45.045025+00	3	one	webhook	Error: The receiver answered 500.
\.

COPY onceward.pending (seq, line, place, created_at, ready_at, due_at, fence, attempts, crashes, abandons, entity_known, delayed, begun, status, if_lost, reason, app, scope, request_id, command, entity, input, trace, last_error) FROM stdin;
2	-4236668184516441868	\N	2026-12-26 10:26:44.457849+00	2026-12-26 10:26:44.519704+00	\N	804b1449-6d02-4474-a348-ffad5cbf98e7	0	0	0	t	f	f	parked	\N	unhandled	one	acme	unhandled	note	\N	"too long now"	\N	INVALID_INPUT: The input is not valid. Too big: expected string to have <=0 characters
3	4591631231913438217	\N	2026-12-26 10:26:44.544764+00	2026-12-26 10:26:44.573721+00	\N	939f9db2-fd22-4cad-8f1b-c34db1bb9bfe	1	0	0	t	f	f	parked	\N	exhausted	one	acme	exhausted	note	\N	"failed"	\N	Error: Broken.
8	4554340232068066698	0	2026-12-26 10:26:44.743279+00	2026-12-26 10:26:44.7784+00	\N	6ccace96-e82d-4ff4-9e61-4b0a8302f4c9	1	0	0	t	f	t	parked	\N	in_doubt	one	acme	in-doubt	pay	card:false	{"amount":30,"keyed":false}	\N	Halt: The call "charge" may have happened, and cannot be checked, caused by Timed out.
10	-5529507514142816242	\N	2026-12-26 10:26:44.803387+00	2200-01-01 00:00:00+00	2200-01-01 00:00:00+00	28c6b7a3-94c3-40ec-a146-817a5aed9509	0	0	0	t	t	f	queued	\N	\N	one	acme	delayed	debit	wallet:w1	{"amount":3}	\N	\N
12	7727831142241641251	12	2026-12-26 10:26:44.813946+00	2026-12-26 10:26:44.8186+00	\N	59dbd00f-e35e-4a45-9bb5-4ad11c5ddd37	1	0	0	t	f	f	parked	parked	in_doubt	one	acme	guard-in-doubt	guard:code	\N	null	\N	InDoubt: It may have taken effect
14	2132545313636585925	0	2026-12-26 10:26:44.869486+00	2026-12-26 10:26:59.8764+00	2026-12-26 10:26:59.8764+00	58a07243-295e-4de4-abbf-d2c6dbb02369	0	0	0	t	f	t	running	\N	\N	one	acme	running	pay	card:true	{"amount":40,"keyed":true}	\N	\N
15	-5529507514142816242	15	2026-12-26 10:26:44.892291+00	2026-12-26 10:26:44.892291+00	2026-12-26 10:26:59.892512+00	fb303d6e-e944-4651-95c8-6e20453eea42	0	0	0	t	f	f	queued	\N	\N	one	acme	queued-1	debit	wallet:w1	{"amount":10}	\N	\N
16	-5529507514142816242	16	2026-12-26 10:26:44.894817+00	2026-12-26 10:26:44.894817+00	2026-12-26 10:26:59.894966+00	b79c1190-d13d-4eba-99bf-7a31b668204f	0	0	0	t	f	f	queued	\N	\N	one	acme	queued-2	debit	wallet:w1	{"amount":20}	\N	\N
\.

COPY onceward.quarantine (id, created_at, app, digest, origin, source, scope, request_id, code, reason, body, size, state, closed_at, actor, note) FROM stdin;
1	2026-12-26 10:26:44.849346+00	one	RX2hcGnfeGCYx8F7ggct8F2DEpoyVuxmSIh0e8ePkx0	bullmq:onceward-one:5	\N	acme	quarantined	INVALID_INPUT	The input is not valid. amount: Invalid input: expected number, received string	\\x7b22726571756573745f6964223a2271756172616e74696e6564222c2273636f7065223a2261636d65222c22636f6d6d616e64223a226465626974222c22696e707574223a7b22616d6f756e74223a2278227d7d	84	waiting	\N	\N	\N
\.

COPY onceward.sink_leases (app, sink, owner, ends_at) FROM stdin;
one	webhook	489f1b5a-4a79-4311-b876-0c90e94d419e	2026-12-26 10:26:44.865265+00
\.

COPY onceward.steps (seq, written_at, first_sent_at, last_sent_at, "position", sends, kind, state, name, request, outcome) FROM stdin;
8	2026-12-26 10:26:44.770798+00	\N	\N	0	0	transaction	done	reserve	\N	"reserved"
8	2026-12-26 10:26:44.774013+00	2026-12-26 10:26:44.774013+00	2026-12-26 10:26:44.774013+00	1	1	call	in_doubt	charge	{"requestId":"in-doubt","amount":30}	\N
14	2026-12-26 10:26:44.875298+00	\N	\N	0	0	transaction	done	reserve	\N	"reserved"
14	2026-12-26 10:26:44.87661+00	2026-12-26 10:26:44.87661+00	2026-12-26 10:26:44.87661+00	1	1	call	in_doubt	charge	{"requestId":"running","amount":40}	\N
\.

COPY onceward.workers (id, app, name, commands, started_at, seen_at, stopped) FROM stdin;
48bdbecb-9ea9-4a65-bce6-450add893b60	one	worker	{debit,note,pay}	2026-12-26 10:26:44.605727+00	2026-12-26 10:26:44.864567+00	t
\.

COPY public.effects (request_id, step) FROM stdin;
succeeded	debit
parent	note
onceward:child:tKrIMfkWuSsMpZNippujADlconrW75KgcMcNnCC6qWs	debit
in-doubt	reserve
running	reserve
\.

COPY public.wallets (id, status, balance, version) FROM stdin;
w1	open	899	2
\.

SELECT pg_catalog.setval('onceward.arrival', 16, true);

SELECT pg_catalog.setval('onceward.events_number_seq', 2, true);

SELECT pg_catalog.setval('onceward.history_id_seq', 5, true);

SELECT pg_catalog.setval('onceward.quarantine_id_seq', 1, true);

ALTER TABLE ONLY onceward.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (app, at, name);

ALTER TABLE ONLY onceward.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (number);

ALTER TABLE ONLY onceward.finished
    ADD CONSTRAINT finished_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY onceward.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (seq, id);

ALTER TABLE ONLY onceward.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (id);

ALTER TABLE ONLY onceward.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (app, request_id, scope);

ALTER TABLE ONLY onceward.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY onceward.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (app, sink, event);

ALTER TABLE ONLY onceward.pending
    ADD CONSTRAINT pending_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY onceward.quarantine
    ADD CONSTRAINT quarantine_app_digest_key UNIQUE (app, digest);

ALTER TABLE ONLY onceward.quarantine
    ADD CONSTRAINT quarantine_pkey PRIMARY KEY (id);

ALTER TABLE ONLY onceward.sink_leases
    ADD CONSTRAINT sink_leases_pkey PRIMARY KEY (app, sink);

ALTER TABLE ONLY onceward.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (seq, name);

ALTER TABLE ONLY onceward.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.wallets
    ADD CONSTRAINT wallets_pkey PRIMARY KEY (id);

CREATE INDEX events_orphaned ON onceward.events USING btree (number) WHERE orphaned;

CREATE INDEX events_request ON onceward.events USING btree (seq);

CREATE INDEX finished_age ON onceward.finished USING btree (app, finished_at);

CREATE INDEX finished_entity ON onceward.finished USING btree (entity) WHERE (entity IS NOT NULL);

CREATE INDEX finished_summary ON onceward.finished USING brin (created_at, scope text_bloom_ops, command text_bloom_ops) WITH (autosummarize='on');

CREATE INDEX finished_unusual ON onceward.finished USING btree (status, seq) WHERE (status <> 'succeeded'::text);

CREATE INDEX keys_tombstones ON onceward.keys USING btree (app, expired_at) WHERE (expired_at IS NOT NULL);

CREATE INDEX outbox_event ON onceward.outbox USING btree (event);

CREATE INDEX outbox_failing ON onceward.outbox USING btree (app, sink, retry_at) WHERE (retry_at IS NOT NULL);

CREATE INDEX pending_due ON onceward.pending USING btree (app, command, due_at);

CREATE INDEX pending_guards ON onceward.pending USING btree (app, ready_at) WHERE (if_lost IS NOT NULL);

CREATE UNIQUE INDEX pending_line ON onceward.pending USING btree (line, place);

CREATE INDEX quarantine_request ON onceward.quarantine USING btree (app, scope, request_id) WHERE (request_id IS NOT NULL);

