import type { Queryable } from '../../adapters/postgres/driver.js';
import { asMs, queryRows } from '../../adapters/postgres/sql.js';
import type { RequestState } from '../../request/stored.js';
import { finishedAmong } from '../../results/distributed-sql.js';

/** The most bytes that the outcomes of one step's children may have between them. */
export const MAX_CHILD_OUTCOME_BYTES = 64 * 1024 * 1024;

/** The children of a step that is done, in order. `outcome` is null in all of them if they are too large together. */
export function readChildren(on: Queryable, parentSeq: string, step: string): Promise<RequestState[]> {
  return queryRows<RequestState>(
    on,
    `with c as (select * from onceward.children where parent_seq = $1 and awaited and step = $2)
     select c.scope, c.request_id as "requestId", c.command, f.status, null as reason, f.attempts, f.progress,
       ${asMs('f.created_at')} as "createdAt", ${asMs('f.finished_at')} as "finishedAt",
       case when sum(octet_length(f.outcome)) over () <= ${MAX_CHILD_OUTCOME_BYTES} then f.outcome end as outcome
     from c left join ${finishedAmong('select child_seq from c', 'outcome')} f on f.seq = c.child_seq order by c.position`,
    [parentSeq, step],
  );
}

/**
 * A child of this step that can never end while its parent waits, because it waits for the parent itself. A request
 * waits for its children, and for a workflow that holds its line. Requests of the commands in `skipping` hold
 * back no line, since they are in it only for as long as they look at their children.
 */
export async function findBlockedChild(
  on: Queryable,
  parentSeq: string,
  step: string,
  skipping: string[],
): Promise<string | undefined> {
  const [blocked] = await queryRows<{ command: string }>(
    on,
    `with recursive waiting (seq) as (
       select $1::bigint
       union
       select behind.seq from waiting
       cross join lateral (select seq, line, place, command from onceward.pending where seq = waiting.seq limit 1) awaited
       cross join lateral (
         select parent_seq as seq from onceward.children c where child_seq = awaited.seq and c.awaited
         union all
         select seq from onceward.pending
         where line = awaited.line and awaited.place = 0 and seq <> awaited.seq and awaited.command <> all($3::text[])) behind
     )
     select child.command from waiting cross join lateral (
       select command from onceward.children
       where child_seq = waiting.seq and (parent_seq, awaited, step) is not distinct from ($1, true, $2) limit 1) child
     limit 1`,
    [parentSeq, step, skipping],
  );
  return blocked?.command;
}
