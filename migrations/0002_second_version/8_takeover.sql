-- The workers that keep a liveness connection. Each holds an advisory lock on it for as long as its process lives.
create table onceward.holders (
  -- A restart of Postgres frees those locks too, so a row from before it is no evidence.
  server_started_at timestamptz not null default pg_postmaster_start_time(),
  app text collate "C" not null,
  holder text collate "C" not null,
  primary key (app, holder)
);
