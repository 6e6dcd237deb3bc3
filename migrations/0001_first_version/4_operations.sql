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
