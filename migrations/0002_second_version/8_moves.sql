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
