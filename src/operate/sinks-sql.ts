import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { SinkState } from '../define/overview.js';
import { LIVE } from '../execute/older-workers-sql.js';

// `$2` has the sinks of this process's app. A worker of format 1 does not say which it has, so it may have any.
const isOrphaned = (sink: string): string => `(${sink} <> all($2::text[]) and not exists (
  select from onceward.workers where app = $1 and ${LIVE} and (sinks is null or ${sink} = any(sinks))))`;

const STATES = `
  select sink as name, waiting, orphaned, case when orphaned then waiting else failed end as "failingCount",
    (select ${asMs('created_at')} from onceward.events where number = oldest) as "oldestAt",
    (select json_agg(first) from (
      select id as "eventId", type, scope, request_id as "requestId", attempts, coalesce(last_error, '') as error
      from onceward.outbox o join onceward.events on number = event
      where app = $1 and o.sink = counted.sink and (retry_at is not null or counted.orphaned)
      order by event limit 20) first) as failing
  from (
    select sink, count(*)::int as waiting, count(retry_at)::int as failed, min(event) as oldest, ${isOrphaned('sink')} as orphaned
    from onceward.outbox where app = $1 group by sink) counted`;

/** Only sinks with undelivered events have a row. That includes sinks that the app no longer declares. */
export async function readSinkStates(on: Queryable, app: string, declared: string[]): Promise<SinkState[]> {
  type Row = Omit<SinkState, 'oldestAt' | 'failing'> & { oldestAt: number; failing: string | null };
  const rows = await queryRows<Row>(on, STATES, [app, declared]);
  return rows.map((row) => ({ ...row, oldestAt: new Date(row.oldestAt), failing: JSON.parse(row.failing ?? '[]') }));
}

/** A dispatcher reads an event only once its retry is due, and only while it holds the sink's lease. */
const DROP = `
  delete from onceward.outbox using onceward.events
  where app = $1 and sink = $3 and (retry_at is not null or ${isOrphaned('$3')}) and number = event and id::text = $4
  returning seq, coalesce(retry_at <= clock_timestamp(), true) and exists (
    select from onceward.sink_leases where app = $1 and sink = $3 and ends_at > now()) as "mayArrive"`;

/** Takes a failing event off a sink, and gives its request. */
export async function dropFailingEvent(
  on: Queryable,
  app: string,
  declared: string[],
  { sink, eventId }: { sink: string; eventId: string },
): Promise<{ seq: string; mayArrive: boolean } | undefined> {
  return (await queryRows<{ seq: string; mayArrive: boolean }>(on, DROP, [app, declared, sink, eventId]))[0];
}
