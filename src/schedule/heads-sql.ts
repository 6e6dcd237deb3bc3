import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { plainArray, queryRows } from '../adapters/postgres/sql.js';
import type { Line } from '../request/identity.js';
import { isPaused } from './pauses-sql.js';
import type { LineHead } from './ready-line.js';

export const readyHeadsFunction = indexedFunction(
  'ready_heads',
  `(_lines bigint[])
returns table (line bigint, command text, scope text, status text, crashes integer, paused boolean)
language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
  select head.line, head.command::text, head.scope::text, head.status, head.crashes,
    ${isPaused('head.app', 'head.command', 'head.scope')}
  from unnest(_lines) as asked (line)
  cross join lateral (
    select * from onceward.pending where line = asked.line and place is not null order by place limit 1) head
  where head.due_at is not null and head.ready_at <= now();
end
$$`,
);

/** The first request of each line, where a worker could act on it now, or could but for a pause. */
export function readyHeads(on: Queryable, lines: Line[]): Promise<LineHead[]> {
  return queryRows<LineHead>(on, `select * from ${readyHeadsFunction.name}($1)`, [plainArray(lines, String)]);
}
