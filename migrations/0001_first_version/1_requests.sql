-- oldest-code: 1

-- Names this database, so that Redis never answers from another database's results.
create table onceward.installation (id uuid primary key default gen_random_uuid());
insert into onceward.installation default values;

-- With a larger cache, each session would number its requests out of arrival order.
create sequence onceward.arrival cache 1;

-- The one place where an id is unique. The settle does not touch it, so a duplicate that races
-- the settle still meets its key. Once its result is purged, the key stays as a tombstone.
create table onceward.keys (
  seq bigint not null,
  created_at timestamptz not null default now(),
  expired_at timestamptz,
  app text collate "C" not null,
  scope text collate "C" not null,
  request_id text collate "C" not null,
  command text collate "C" not null,
  fingerprint text not null,
  -- In this order, so that an operator can find an id without knowing its scope.
  primary key (app, request_id, scope)
);
-- For retention. It is partial, so that no look-up by key is ever planned on it.
create index keys_tombstones on onceward.keys (app, expired_at) where expired_at is not null;

-- Requests that are not final. Inputs and results are JSON text: jsonb would refuse \u0000.
create table onceward.pending (
  seq bigint primary key,
  -- A hash of the entity, or of the request if it has none. Also the key of the line's advisory lock.
  line bigint not null,
  -- Its turn in the line; null while it stands aside (delayed, deferred or parked and skipped).
  -- A workflow that has begun is at 0, so nothing gets ahead of it, and pending_line allows only one.
  place bigint,
  created_at timestamptz not null default now(),
  -- When it may run. While it is running, when the lease ends.
  ready_at timestamptz not null,
  -- When the sweeper looks at it; null while it is parked, and for a guard.
  due_at timestamptz,
  -- Changes with every write, so that a former owner's write matches nothing.
  fence uuid not null,
  attempts integer not null default 0,
  -- Claims in a row that expired because their worker died.
  crashes integer not null default 0,
  -- How many of its steps an operator has told to give up.
  abandons integer not null default 0,
  -- False if it was recorded by a worker that lacked the command, and so could not name the entity.
  entity_known boolean not null,
  -- It was recorded with a later time to run at, and has not run yet.
  delayed boolean not null,
  -- It has steps.
  begun boolean not null default false,
  status text not null default 'queued' check (status in ('queued', 'running', 'parked')),
  -- For a guard: the status that it counts as once its lease has ended. No worker need be there to write that.
  if_lost text check (if_lost in ('queued', 'parked')),
  reason text check ((reason is not null) = (status = 'parked')),
  app text collate "C" not null,
  scope text collate "C" not null,
  request_id text collate "C" not null,
  command text collate "C" not null,
  entity text collate "C",
  input text not null,
  -- The W3C traceparent of its submit.
  trace text,
  last_error text
) with (
  -- Every row is deleted soon. Truncating would take an exclusive lock on a busy table.
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);
create unique index pending_line on onceward.pending (line, place);
create index pending_due on onceward.pending (app, command, due_at);
create index pending_guards on onceward.pending (app, ready_at) where if_lost is not null;

-- Pending requests as they count at this moment. A guard whose lease has ended counts as what it asked for,
-- until someone writes to it. After a wait for a lock the clock is a little behind, which errs towards leaving a row alone.
create view onceward.pending_now as
select seq, line, place, created_at, ready_at, due_at, fence, crashes, abandons, entity_known, begun, if_lost,
  app, scope, request_id, command, entity, input, trace, last_error,
  case when lost then if_lost else status end as status,
  case when lost and if_lost = 'parked' then 'in_doubt' else reason end as reason,
  attempts + lost::int as attempts,
  floor(date_part('epoch', ready_at - statement_timestamp()) * 1000) as ready_in_ms,
  floor(date_part('epoch', due_at - statement_timestamp()) * 1000) as due_in_ms,
  greatest(floor(date_part('epoch', statement_timestamp() - created_at) * 1000), 0) as age_ms
from (
  select *, if_lost is not null and status = 'running' and ready_at < statement_timestamp() as lost
  from onceward.pending) stored;

create table onceward.finished (
  seq bigint primary key,
  created_at timestamptz not null,
  finished_at timestamptz not null default statement_timestamp(),
  attempts integer not null,
  status text not null check (status in ('succeeded', 'rejected', 'cancelled')),
  app text collate "C" not null,
  scope text collate "C" not null,
  request_id text collate "C" not null,
  command text collate "C" not null,
  entity text collate "C",
  input text not null,
  -- The result, or the rejection.
  outcome text not null
);
create index finished_age on onceward.finished (app, finished_at);
-- For operators' searches.
create index finished_entity on onceward.finished (entity) where entity is not null;
create index finished_unusual on onceward.finished (status, seq) where status <> 'succeeded';
-- Summaries of page ranges cost an insert next to nothing, and keep a search for a rare value from reading every row.
create index finished_summary on onceward.finished
  using brin (created_at, scope text_bloom_ops, command text_bloom_ops) with (autosummarize = on);

-- Messages that could not become a request.
create table onceward.quarantine (
  id bigint generated always as identity primary key,
  created_at timestamptz not null default now(),
  app text collate "C" not null,
  -- Of the origin and the bytes, so that a redelivery is stored once.
  digest text not null,
  origin text not null,
  -- JSON: the source that read it and the message's labels, so that it can be decoded again.
  source text,
  scope text collate "C",
  request_id text collate "C",
  code text not null,
  reason text not null,
  body bytea not null,
  -- Larger than the body if that was cut.
  size integer not null,
  state text not null default 'waiting' check (state in ('waiting', 'admitted', 'discarded')),
  closed_at timestamptz,
  actor text,
  note text,
  unique (app, digest)
);
create index quarantine_request on onceward.quarantine (app, scope, request_id) where request_id is not null;
