import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Identity } from '../request/identity.js';
import { entityText } from '../request/stored.js';

export interface ChildLink extends Identity {
  seq: string;
  command: string;
  position: number;
  created: boolean;
}

/** Notes that the parent has submitted or joined these requests, under the name of a step or of a `submit`. */
export async function linkChildren(
  transaction: Queryable,
  app: string,
  parent: { seq: string; step: string; awaited: boolean },
  links: ChildLink[],
): Promise<void> {
  // A step's name has been checked, and its children are found by it. The name of a `submit` may be any text.
  const step = parent.awaited ? parent.step : entityText(parent.step);
  await queryRows(
    transaction,
    `insert into onceward.children (app, parent_seq, step, awaited, child_seq, position, created, scope, request_id, command)
     select $1, $2, $3, $4, * from json_to_recordset($5)
       as link (seq bigint, position int, created boolean, scope text, "requestId" text, command text)
     on conflict do nothing`,
    [app, parent.seq, step, parent.awaited, JSON.stringify(links)],
  );
}

/** SQL for the advisory lock that keeps purging apart from joining on Citus. The first key is "keep" in ASCII. */
export const RESULTS_LOCK = '1801807216, hashtext(_app)';

/**
 * Keeps results that a parent has joined from a purge that is already under way, and so cannot see the parent. That
 * purge deletes the row versions that it has seen, and this replaces them. It gives how many were still there.
 */
export const touchResultsFunction = indexedFunction(
  'touch_results',
  `(_app text, _seqs bigint[], out kept integer) language plpgsql as $$
begin
  update onceward.finished set attempts = attempts where seq = any(array(
    select seq from onceward.finished where seq = any(_seqs) order by seq for update));
  get diagnostics kept = row_count;
end
$$`,
  // Citus can neither lock rows of several shards nor name their versions, so a purge and a join take turns.
  `(_app text, _seqs bigint[], out kept integer) language plpgsql as $$
begin
  perform pg_advisory_xact_lock_shared(${RESULTS_LOCK});
  select count(*) into kept from onceward.finished where seq = any(_seqs);
end
$$`,
);

export async function touchResults(transaction: Queryable, app: string, seqs: string[]): Promise<number> {
  const text = `select kept from ${touchResultsFunction.name}($1, $2)`;
  return (await queryRows<{ kept: number }>(transaction, text, [app, seqs]))[0]?.kept ?? 0;
}
