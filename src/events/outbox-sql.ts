import type { Queryable } from '../adapters/postgres/driver.js';
import { asAscii } from '../adapters/postgres/encoding.js';
import { asMs, inMs, queryRows } from '../adapters/postgres/sql.js';
import type { NewEvent } from './events-sql.js';

export interface DueEvent extends Omit<NewEvent, 'seq' | 'sinks'> {
  number: string;
  attempts: number;
  createdAt: number;
}

const deliverable = (sink: string): string => `
  from onceward.outbox o where app = $1 and sink = ${sink} and line not in (
    select line from onceward.outbox where app = $1 and sink = ${sink} and retry_at > now())`;

/** The sinks that have something to deliver and nobody delivering it. */
export async function idleSinks(on: Queryable, app: string, sinks: string[]): Promise<string[]> {
  const rows = await queryRows<{ name: string }>(
    on,
    `select name from unnest($2::text[]) as name
     where not exists (select from onceward.sink_leases where app = $1 and sink = name and ends_at > now())
       and (select true ${deliverable('name')} order by event limit 1)`,
    [app, sinks],
  );
  return rows.map(({ name }) => name);
}

export interface SinkLease {
  app: string;
  sink: string;
  owner: string;
}

/** Takes the lease, or moves its end. A length of 0 gives it up. Returns whether it was free or ours. */
export async function leaseSink(on: Queryable, { app, sink, owner }: SinkLease, forMs: number): Promise<boolean> {
  const taken = await queryRows(
    on,
    `insert into onceward.sink_leases as lease values ($1, $2, $3, ${inMs('$4')})
     on conflict (app, sink) do update set owner = $3, ends_at = excluded.ends_at
     where lease.owner = $3 or lease.ends_at <= now() returning 1`,
    [app, sink, owner, forMs],
  );
  return taken.length > 0;
}

const MAX_PAGE_BYTES = 8 * 1024 * 1024;

/** The oldest events, in order, of the lines that are not waiting for a retry. */
export function dueEvents(on: Queryable, { app, sink }: SinkLease, limit: number): Promise<DueEvent[]> {
  return queryRows<DueEvent>(
    on,
    `select number, line, attempts, id, scope, request_id as "requestId", entity, type, data, ${asMs('created_at')} as "createdAt"
     from (
       select *, sum(octet_length(data)) over (order by number) - octet_length(data) as bytes_before
       from (select event, line, attempts ${deliverable('$2')} order by event limit $3) due
       cross join lateral (select * from onceward.events where number = due.event limit 1) e) page
     where bytes_before < $4 order by number`,
    [app, sink, limit, MAX_PAGE_BYTES],
  );
}

// Each row is looked up by its whole key. Statistics that date from an empty outbox would otherwise make the planner
// read all of the sink's rows, and compare each with the list.
const LISTED = `ctid = any(array(
  select (select ctid from onceward.outbox where app = $1 and sink = $2 and event = number)
  from unnest($3::bigint[]) as number))`;

export async function markDelivered(on: Queryable, { app, sink }: SinkLease, numbers: string[]): Promise<void> {
  const text = `delete from onceward.outbox where ${LISTED}`;
  await queryRows(on, text, [app, sink, numbers]);
}

export async function markFailed(
  on: Queryable,
  { app, sink }: SinkLease,
  numbers: string[],
  failure: { error: string; retryInMs: number },
): Promise<void> {
  await queryRows(
    on,
    `update onceward.outbox set attempts = attempts + 1, last_error = $4, retry_at = ${inMs('$5')}
     where ${LISTED}`,
    // The error may hold a character that the database's encoding lacks.
    [app, sink, numbers, asAscii(failure.error), failure.retryInMs],
  );
}
