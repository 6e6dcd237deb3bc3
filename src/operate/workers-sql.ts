import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';
import { LIVE, WORKER_FORMAT } from '../execute/older-workers-sql.js';
import type { PendingRequest } from '../request/stored.js';
import { PENDING_COLUMNS, selectPending } from '../settle/lines-sql.js';

export interface WorkerReport {
  id: string;
  name: string;
  commands: string[];
  throttles: string[];
  schedules: string[];
  hide: string[];
  sinks: string[];
  stopped: boolean;
}

export async function reportWorker(
  on: Queryable,
  app: string,
  { id, name, commands, throttles, schedules, hide, sinks, stopped }: WorkerReport,
): Promise<void> {
  await queryRows(
    on,
    `insert into onceward.workers (id, app, name, commands, stopped, throttles, schedules, hide, sinks, format)
     values ($1, $2, $3, $4, $5, $6, $7, $8, $9, ${WORKER_FORMAT})
     on conflict (id) do update set seen_at = now(), stopped = $5`,
    [id, app, name, commands, stopped, throttles, schedules, hide, sinks],
  );
}

export async function commandsWithWorkers(on: Queryable, app: string): Promise<string[]> {
  const text = `select distinct unnest(commands) as command from onceward.workers where app = $1 and ${LIVE}`;
  return (await queryRows<{ command: string }>(on, text, [app])).map(({ command }) => command);
}

// Paused requests stay where they are, so they would be read again each time.
const MOST_READ = 10_000;

// Steps from one command to the next in the index, instead of reading every pending row.
const UNHANDLED = `
  with recursive present (command) as (
    select min(command) from onceward.pending where app = $1
    union all
    select (select min(command) from onceward.pending where app = $1 and command > present.command)
    from present where command is not null
  )
  select ${PENDING_COLUMNS} from present cross join lateral (
    select * from (
      (select * from onceward.pending_now_2
       where app = $1 and command = present.command and due_at < now() - interval '1 hour' limit ${MOST_READ})
      union all
      (select * from onceward.pending_now_2
       where app = $1 and command = present.command and due_at is null and throttled_by is not null limit ${MOST_READ})) old
    where not paused and (throttled_by is null or ready_at < now() - interval '1 hour') limit $2) p
  where not exists (
    select from onceward.workers
    where app = $1 and present.command = any(commands) and seen_at > now() - interval '1 hour')
  limit $2`;

/** Requests that have been due or throttled for an hour in which no worker had their command, unless they are paused. */
export function findUnhandled(on: Queryable, app: string, limit: number): Promise<PendingRequest[]> {
  return selectPending(on, UNHANDLED, [app, limit]);
}
