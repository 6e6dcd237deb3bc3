-- pending_now with the new columns. That view is the return type of functions of format 1, and a call that is under way
-- would fail if it changed.
create view onceward.pending_now_2 as
select seq, line, place, created_at, ready_at, due_at, fence, crashes, abandons, entity_known, begun, if_lost,
  app, scope, request_id, command, entity, input, trace, last_error,
  case when lost then if_lost else status end as status,
  case when lost and if_lost = 'parked' then 'in_doubt' else reason end as reason,
  attempts + lost::int as attempts,
  floor(date_part('epoch', ready_at - statement_timestamp()) * 1000) as ready_in_ms,
  floor(date_part('epoch', due_at - statement_timestamp()) * 1000) as due_in_ms,
  greatest(floor(date_part('epoch', statement_timestamp() - created_at) * 1000), 0) as age_ms,
  interruptions, suspended_on, progress, workflow_state, throttled_by,
  exists (
    select from onceward.pauses
    where app = stored.app and command in (stored.command, '') and scope in (stored.scope, chr(10))) as paused
from (
  select *, if_lost is not null and status = 'running' and ready_at < statement_timestamp() as lost
  from onceward.pending) stored;
