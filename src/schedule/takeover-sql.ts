import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { inMs, queryRows } from '../adapters/postgres/sql.js';
import type { Holder } from '../flow/holder.js';
import { HOLDER_LENGTH } from '../flow/holder.js';
import type { LineName } from './ready-line.js';

// For each command. Any beyond this come due when their lease ends.
const MOST_ROWS = 20_000;

/**
 * Ends the dead holders' claims, and gives the lines that are ready and that some worker or queue is trusted to have.
 * These claims keep their lease, since the fence would not make a wrong guess harmless:
 * - A guard's, which has no due time. Its code has effects of its own.
 * - One with a call in doubt, which may still be on its way.
 * - One whose last run also ended with its worker, since it could be parked for this one.
 */
export const takeOverFunction = indexedFunction(
  'take_over',
  `(_app text, _commands text[], _dead text[], _lease_ms float8)
returns table (line bigint, command text, scope text, claimed boolean) language plpgsql as $$
#variable_conflict use_column
declare
  _leased bigint[] := array(
    select seq from unnest(_commands) as own (name) cross join lateral (
      select seq from onceward.pending
      where app = _app and command = own.name and due_at > now() and due_at <= ${inMs('_lease_ms')}
        and (ready_at <= now() or status = 'running')
      order by due_at desc limit ${MOST_ROWS}) p);
  _claims bigint[] := array(
    select seq from onceward.pending
    where seq = any(_leased) and status = 'running' and crashes = 0 and left(fence::text, ${HOLDER_LENGTH}) = any(_dead)
    for update skip locked);
begin
  -- It is a statement of its own, so that it sees each intent that was committed before the row was locked.
  -- The fence stays, so an owner that is alive after all renews its claim, unless another has been made.
  return query
  with ended as (
    update onceward.pending p set ready_at = now(), due_at = now()
    where seq = any(_claims)
      and not exists (select from onceward.steps where seq = p.seq and state = 'in_doubt' offset 0)
    returning line, command, scope)
  select line, command::text, scope::text, true from ended;

  return query
  select line, command::text, scope::text, false from onceward.pending p
  where seq = any(_leased) and status = 'queued' and ready_at <= now() and place is not null
    and not exists (select from onceward.pending ahead where ahead.line = p.line and ahead.place < p.place offset 0)
  order by ready_at, seq;
end
$$`,
);

export interface LeasedLine extends LineName {
  /** A dead holder had claimed its first request. */
  claimed: boolean;
}

export function endClaimsAndFindLeased(
  on: Queryable,
  app: string,
  commands: string[],
  dead: Holder[],
  leaseMs: number,
): Promise<LeasedLine[]> {
  // Another process may have a longer lease than this one.
  return queryRows(on, `select * from ${takeOverFunction.name}($1, $2, $3, $4)`, [app, commands, dead, 2 * leaseMs]);
}
