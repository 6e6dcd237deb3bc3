import type { QueryConfig } from 'pg';
import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows, statement } from '../adapters/postgres/sql.js';
import type { EventRecord } from '../define/admin.js';
import type { Line } from '../request/identity.js';

export interface NewEvent {
  id: string;
  seq: string;
  line: Line;
  scope: string;
  requestId: string;
  entity: string | null;
  type: string;
  /** JSON text. */
  data: string;
  sinks: string[];
}

// Numbers are drawn beside the rows, so that both inserts know them without a join.
const INSERT = `
  with emitted as materialized (
    select nextval('onceward.events_number_seq') as number, * from json_to_recordset($2)
      as sent (id uuid, seq bigint, line bigint, scope text, "requestId" text, entity text, type text, data text, sinks text[])
  ), stored as (
    insert into onceward.events (number, seq, id, scope, request_id, entity, type, data) overriding system value
    select number, seq, id, scope, "requestId", entity, type, data from emitted
  )
  insert into onceward.outbox (app, sink, event, line) select $1, unnest(sinks), number, line from emitted`;

export function insertEvents(app: string, events: NewEvent[]): QueryConfig {
  return statement(INSERT, [app, JSON.stringify(events)]);
}

// It steps from one sink to the next in the index. That finds those too which the app no longer declares.
const SINKS_WITH_EVENTS = `array(
  with recursive present (name) as (
    select min(sink) from onceward.outbox where app = $1
    union all
    select (select min(sink) from onceward.outbox where app = $1 and sink > name) from present where name is not null)
  select name from present)`;

export async function readEvents(on: Queryable, app: string, seq: string): Promise<EventRecord[]> {
  const rows = await queryRows<{ id: string; type: string; data: string; at: number; waitingFor: string }>(
    on,
    `select id, type, data, ${asMs('created_at')} as at, to_json(array(
       select sink from onceward.outbox where app = $1 and sink = any(${SINKS_WITH_EVENTS}) and event = number)) as "waitingFor"
     from onceward.events where seq = $2 order by number`,
    [app, seq],
  );
  return rows.map((row) => ({
    ...row,
    data: JSON.parse(row.data),
    at: new Date(row.at),
    waitingFor: JSON.parse(row.waitingFor),
  }));
}
