import type { QueryConfig } from 'pg';
import type { Queryable } from '../adapters/postgres/driver.js';
import { expectRows, inBothForms, indexedFunction } from '../adapters/postgres/functions.js';
import { reusable } from '../adapters/postgres/prepared.js';
import { joinLines, plainArray, splitLines, statement } from '../adapters/postgres/sql.js';
import { entityText } from '../request/stored.js';
import type { Change, Finish, Reschedule } from './change.js';

// It is a statement of its own, so that it sees every parent that had joined the request before the request was locked.
const notifyParents = (seqs: string): string => `insert into onceward.notices (app, seq)
  select distinct app, parent_seq from onceward.children where child_seq = ${seqs} and awaited;
  "hasNotices" := found;
  "finishedAt" := floor(date_part('epoch', statement_timestamp()) * 1000);`;

/** Moves requests to `finished`, and leaves a notice for their parents. If one fence has changed, the transaction cannot commit. */
export const finishRequestsFunction = inBothForms(
  'finish_requests',
  () => `(
  _seqs bigint[], _fences uuid[], _statuses text[], _outcomes text[], _attempts integer[],
  out "finishedAt" float8, out "hasNotices" boolean
) language plpgsql set enable_nestloop = off as $$
declare
  _count bigint;
begin
  with settled as (
    delete from onceward.pending where seq = any(_seqs)
    returning seq, fence, created_at, app, scope, request_id, command, entity, input, progress)
  insert into onceward.finished
    (seq, created_at, app, scope, request_id, command, entity, input, progress, status, outcome, attempts)
  select seq, created_at, app, scope, request_id, command, entity, input, progress, status, outcome, attempts
  from settled join unnest(_seqs, _fences, _statuses, _outcomes, _attempts)
    as change (seq, fence, status, outcome, attempts) using (seq, fence);
  get diagnostics _count = row_count;
  if _count <> cardinality(_seqs) then perform ${expectRows.name}(_count, cardinality(_seqs)); end if;
  ${notifyParents('any(_seqs)')}
end
$$`,
);

/** Finishes one request, as every handler does. It needs no join, and so takes a fifth less time than a batch of one. */
export const finishRequestFunction = inBothForms(
  'finish_request',
  () => `(_seq bigint, _fence uuid, _status text, _outcome text, _attempts integer,
  out "finishedAt" float8, out "hasNotices" boolean) language plpgsql as $$
begin
  with settled as (
    delete from onceward.pending where seq = _seq and fence = _fence
    returning created_at, app, scope, request_id, command, entity, input, progress)
  insert into onceward.finished
    (seq, created_at, app, scope, request_id, command, entity, input, progress, status, outcome, attempts)
  select _seq, *, _status, _outcome, _attempts from settled;
  if not found then perform ${expectRows.name}(0, 1); end if;
  ${notifyParents('_seq')}
end
$$`,
);

/** Gives requests their next state, or raises if a fence has changed. `_changes` is keyed by the number of each. */
export const rescheduleFunction = indexedFunction(
  'reschedule_requests',
  `(_seqs bigint[], _changes jsonb) returns void language plpgsql as $$
declare
  _count bigint;
begin
  with changed as (
    update onceward.pending p
    set (status, reason, ready_at, due_at, place, attempts, crashes, interruptions, abandons, fence, last_error,
      line, entity, entity_known, if_lost, delayed, suspended_on, throttled_by, workflow_state) = (
      select c.status,
        -- Whatever parks a request, a call in doubt is what the operator must hear of first.
        case when c.reason is not null and exists (
          select from onceward.steps where seq = p.seq and state = 'in_doubt' offset 0)
          then 'in_doubt' else c.reason end,
        next.ready_at, case when c.status <> 'parked' and p.if_lost is null and c."throttledBy" is null then next.ready_at end,
        case c.position when 'same' then p.place when 'front' then 0 end,
        c.attempts, c.crashes, c.interruptions, coalesce(c.abandons, p.abandons), c.fence,
        coalesce(c.error, p.last_error),
        coalesce(c.line, p.line), coalesce(c.entity, p.entity), p.entity_known or c.line is not null,
        coalesce(c."ifLost", p.if_lost), false, c."suspendedOn", c."throttledBy",
        nullif(coalesce(c."workflowState", p.workflow_state), '')
      from jsonb_to_record(_changes -> p.seq::text) as c (status text, reason text, ready float8, position text,
        attempts int, crashes int, interruptions int, abandons int, fence uuid, error text,
        line bigint, entity text, "ifLost" text, "suspendedOn" text, "throttledBy" text, "workflowState" text),
        lateral (select statement_timestamp() + c.ready * interval '1 ms') as next (ready_at))
    where seq = any(_seqs) and fence = (_changes -> seq::text ->> 'held')::uuid
    returning seq, status, _changes -> seq::text ->> 'error' as error
  ), noted as (
    insert into onceward.history (seq, event, detail)
    select seq, case status when 'parked' then 'parked' else 'failed' end, error from changed where error is not null)
  select count(*) into _count from changed;
  if _count <> cardinality(_seqs) then perform ${expectRows.name}(_count, cardinality(_seqs)); end if;
end
$$`,
);

export interface Finished {
  /** On the database's clock. */
  finishedAt: number;
  /** Whether a parent waits for one of the requests. */
  hasNotices: boolean;
}

/**
 * Sends its statements at once. It gives `undefined` if no request finished.
 * Each change is guarded by its request's fence. If one misses, the transaction cannot commit.
 */
export async function writeChanges(transaction: Queryable, changes: Change[]): Promise<Finished | undefined> {
  const finishes = changes.filter((change) => change.kind === 'finish');
  const reschedules = changes.filter((change) => change.kind === 'reschedule');
  const [finished] = await Promise.all([
    finishes.length > 0 ? transaction.query(finishStatement(finishes)) : undefined,
    reschedules.length > 0 ? transaction.query(rescheduleStatement(reschedules)) : undefined,
  ]);
  return finished?.rows[0];
}

const FINISH_ONE = `select * from ${finishRequestFunction.name}($1, $2, $3, $4, $5)`;

function finishStatement(finishes: Finish[]): QueryConfig {
  const [only] = finishes;
  if (only && finishes.length === 1) {
    const { request, status, outcome, attempts } = only;
    const values = [request.seq, request.fence, status, outcome, attempts];
    return reusable(statement(FINISH_ONE, values));
  }
  return statement(`select * from ${finishRequestsFunction.name}($1, $2, $3, ${splitLines('$4')}, $5)`, [
    plainArray(finishes, ({ request }) => request.seq),
    plainArray(finishes, ({ request }) => request.fence),
    plainArray(finishes, ({ status }) => status),
    joinLines(finishes, ({ outcome }) => outcome),
    plainArray(finishes, ({ attempts }) => attempts),
  ]);
}

function rescheduleStatement(reschedules: Reschedule[]): QueryConfig {
  const members = reschedules.map(({ kind, request, stack, readyInMs, joins, ...columns }) => {
    const joined = joins && { line: joins.line, entity: entityText(joins.entity) };
    return `"${request.seq}":${JSON.stringify({ ...columns, held: request.fence, ready: readyInMs, ...joined })}`;
  });
  const seqs = plainArray(reschedules, ({ request }) => request.seq);
  return statement(`select ${rescheduleFunction.name}($1, $2)`, [seqs, `{${members.join(',')}}`]);
}
