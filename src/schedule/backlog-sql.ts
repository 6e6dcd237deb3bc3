import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';

/** SQL for an array of the commands that have pending rows. It steps from one to the next in the index `pending_due`. */
export function pendingCommands(app: string): string {
  return `array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = ${app}
      union all
      select (select min(command) from onceward.pending where app = ${app} and command > name)
      from present where name is not null)
    select name from present where name is not null)`;
}

// The sweeper never puts a ready request off for more than an hour, so the index can pass over all later sleepers.
export const HORIZON = `now() + interval '61 min'`;
export const IS_READY = `status = 'queued' and ready_at <= now()`;

export const countReadyFunction = indexedFunction(
  'count_ready',
  `(_app text, _up_to bigint) returns integer language plpgsql stable as $$
begin
  return (select count(*) from (
    select from unnest(${pendingCommands('_app')}) as listed (name) cross join lateral (
      select from onceward.pending where app = _app and command = name and due_at <= ${HORIZON} and ${IS_READY} offset 0) ready
    limit _up_to) counted);
end
$$`,
);

/** Counts the requests whose time has come and that are not running, whatever is ahead of them. */
export async function countReady(on: Queryable, app: string, upTo: number): Promise<number> {
  const text = `select ${countReadyFunction.name}($1, $2) as count`;
  return (await queryRows<{ count: number }>(on, text, [app, upTo]))[0]?.count ?? 0;
}
