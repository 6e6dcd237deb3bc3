-- What handlers emitted. A line's events are written under its lock, so their numbers are in commit order.
create table onceward.events (
  number bigint generated always as identity primary key,
  seq bigint not null,
  created_at timestamptz not null default clock_timestamp(),
  id uuid not null,
  -- Its request was purged before every sink had taken it.
  orphaned boolean not null default false,
  scope text not null,
  request_id text not null,
  entity text,
  type text not null,
  data text not null
);
create index events_request on onceward.events (seq);
create index events_orphaned on onceward.events (number) where orphaned;

-- An event that a sink has not taken yet. Rows are deleted, not passed by a cursor, so a late commit is not missed.
create table onceward.outbox (
  event bigint not null,
  line bigint not null,
  -- Set on the first event of a line that failed. It holds back the rest of that line.
  retry_at timestamptz,
  attempts integer not null default 0,
  app text collate "C" not null,
  sink text collate "C" not null,
  last_error text,
  primary key (app, sink, event)
) with (
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);
create index outbox_failing on onceward.outbox (app, sink, retry_at) where retry_at is not null;
create index outbox_event on onceward.outbox (event);

-- One worker at a time delivers to a sink, which keeps its events in order.
create table onceward.sink_leases (
  app text collate "C" not null,
  sink text collate "C" not null,
  owner uuid not null,
  ends_at timestamptz not null,
  primary key (app, sink)
);
