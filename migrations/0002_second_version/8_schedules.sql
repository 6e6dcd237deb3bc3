-- The digests of the schedules that the worker's app defines.
alter table onceward.workers add column schedules text[] not null default '{}';

create table onceward.schedules (
  id bigint generated always as identity,
  -- The first tick that has been neither recorded nor left out.
  next_at timestamptz not null,
  -- When a worker looks at it. That is `next_at`, or later while it has a problem.
  due_at timestamptz not null,
  -- The last tick that was recorded.
  last_at timestamptz,
  app text collate "C" not null,
  scope text collate "C" not null,
  name text collate "C" not null,
  command text collate "C" not null,
  -- The digest of its definition in the app's code. It is null for a schedule that was put.
  digest text collate "C",
  cron text not null,
  time_zone text not null,
  missed text not null check (missed in ('latest', 'all', 'skip')),
  overlap text not null check (overlap in ('allow', 'skip')),
  input text not null,
  -- Why its next tick could not be recorded.
  problem text,
  primary key (app, scope, name)
);
-- A worker looks only at its own digests and commands, so schedules that it cannot fire are never in its way.
create index schedules_due on onceward.schedules (app, coalesce(digest, command), due_at);
create index schedules_listed on onceward.schedules (app, id);
create index schedules_defined on onceward.schedules (app) where digest is not null;
