-- oldest-code: 1

-- Which commands have had a worker lately, and who is alive.
create table onceward.workers (
  id uuid primary key,
  app text collate "C" not null,
  name text not null,
  commands text[] not null,
  started_at timestamptz not null default now(),
  seen_at timestamptz not null default now(),
  stopped boolean not null default false
);

-- Each process adds what it has counted every 10 s, so that no request costs a write here.
create table onceward.counters (
  app text collate "C" not null,
  at timestamptz not null,
  name text collate "C" not null,
  count bigint not null,
  primary key (app, at, name)
);

-- For retention. The first is partial, so that no look-up by key is ever planned on it.
create index keys_tombstones on onceward.keys (app, expired_at) where expired_at is not null;
create index finished_age on onceward.finished (app, finished_at);
create index pending_guards on onceward.pending (app, ready_at) where if_lost is not null;
create index events_orphaned on onceward.events (number) where orphaned;
create index outbox_event on onceward.outbox (event);

-- For operators' searches.
create index finished_entity on onceward.finished (entity) where entity is not null;
create index finished_unusual on onceward.finished (status, seq) where status <> 'succeeded';
create index finished_created on onceward.finished using brin (created_at) with (autosummarize = on);
