-- What a workflow has done. A step is written only under its request's fence, or with a change of it.
create table onceward.steps (
  seq bigint not null,
  written_at timestamptz not null default clock_timestamp(),
  -- Null until a try may have reached the provider.
  first_sent_at timestamptz,
  last_sent_at timestamptz,
  position integer not null,
  sends integer not null,
  kind text not null check (kind in ('transaction', 'call')),
  -- A call is in doubt from the moment that its intent commits.
  state text not null check (state in ('done', 'rejected', 'abandoned', 'in_doubt', 'not_sent')),
  name text collate "C" not null,
  request text,
  -- The value, or the rejection.
  outcome text,
  primary key (seq, name)
);

-- Failures and operators' actions. A request that simply succeeds has no row here.
create table onceward.history (
  seq bigint not null,
  id bigint generated always as identity,
  at timestamptz not null default clock_timestamp(),
  event text not null,
  detail text,
  actor text,
  note text,
  primary key (seq, id)
);
