-- It orders the list of pauses.
alter table onceward.pauses add column id bigint generated always as identity;

-- Each pause and resume. A null command or scope stands for all of them.
create table onceward.pause_log (
  id bigint generated always as identity,
  at timestamptz not null default clock_timestamp(),
  app text collate "C" not null,
  event text not null check (event in ('paused', 'resumed')),
  command text collate "C",
  scope text collate "C",
  actor text not null,
  note text,
  primary key (app, id)
);

-- "This request replaces its line's earlier ones of the same command." A row commits with its request and is acted on
-- afterwards, so that recording takes no lock on other requests. Meanwhile it keeps those from starting.
create table onceward.supersessions (
  id bigint generated always as identity,
  seq bigint not null,
  line bigint not null,
  noted_at timestamptz not null default now(),
  app text collate "C" not null,
  command text collate "C" not null,
  request_id text collate "C" not null,
  primary key (app, id)
) with (
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);
create index supersessions_line on onceward.supersessions (line);
