// A handler or a transition commits nothing until it ends, so its row says "queued". Its line's lock shows that it runs.
const LOCKED_LINES = `
  select classid::bigint << 32 | objid::bigint as line from pg_locks
  where locktype = 'advisory' and objsubid = 1 and granted
    and database = (select oid from pg_database where datname = current_database())`;

/** SQL for the numbers of the requests that are being run with no claim. It takes an expression for the app. */
export function runningUnclaimed(app: string): string {
  return `array(
    select head.seq from (${LOCKED_LINES}) locked cross join lateral (
      select seq, app, status, ready_at from onceward.pending
      where line = locked.line and place is not null order by place limit 1) head
    where head.app = ${app} and head.status = 'queued' and head.ready_at <= now())`;
}

/** SQL for the `activity` of a pending row. A claim that has run out is nobody's, whatever the status says. */
export function activityOf(row: string, app: string): string {
  return `case when ${row}.status = 'running' then case when ${row}.ready_at > now() then 'running' else 'lost' end
    when ${row}.status = 'queued' and ${row}.seq = any(${runningUnclaimed(app)}) then 'running' end`;
}
