-- The names that the worker's commands hide, and the names of its sinks. A worker of format 1 reports neither.
alter table onceward.workers add column hide text[], add column sinks text[];

-- How far each bulk action has come. A row changes in the transaction that acts on its requests.
create table onceward.bulk_actions (
  created_at timestamptz not null default now(),
  -- The number of the last request that it has dealt with.
  position bigint not null default 0,
  done integer not null default 0,
  changed integer not null default 0,
  busy integer not null default 0,
  finished boolean not null default false,
  app text collate "C" not null,
  id text collate "C" not null,
  -- Canonical JSON of its action, its filter and the time as of which that applies.
  plan text not null,
  primary key (app, id)
);
