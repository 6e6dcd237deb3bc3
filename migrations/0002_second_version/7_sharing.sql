alter table onceward.pending
  -- True if a worker had no room for it and nobody has run it, so that its first run needs no claim. It is null until
  -- then, and false from its first sweep on.
  add column untried boolean,
  -- The throttle whose turn it waits for. It has no due time meanwhile, so the sweeper never sees it.
  add column throttled_by text collate "C";

-- The names of the throttles that the worker hands out turns of.
alter table onceward.workers add column throttles text[] not null default '{}';

-- The turns of a throttle that still count against one of its limits. `scope` is empty unless it is counted by scope.
create table onceward.turns (
  id uuid not null,
  -- Until when it counts towards the rate.
  counts_until timestamptz,
  -- Until when it counts towards the concurrency. Its worker renews this, and clears it at the end.
  runs_until timestamptz,
  -- A row with this is no turn. It says that a provider has asked for a wait.
  paused_until timestamptz,
  app text collate "C" not null,
  throttle text collate "C" not null,
  scope text collate "C" not null,
  primary key (app, throttle, scope, id)
) with (
  fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);

-- The pauses that are in force. No command has the empty name and no scope holds a line break, so those stand for "any".
create table onceward.pauses (
  paused_at timestamptz not null default now(),
  app text collate "C" not null,
  command text collate "C" not null,
  scope text collate "C" not null,
  actor text,
  note text,
  primary key (app, command, scope)
);
