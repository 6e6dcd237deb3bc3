import type { QueryConfig } from 'pg';
import type { Line } from '../request/identity.js';
import type { FinalStatus, ParkReason } from '../request/record.js';
import type { PendingRequest } from './lines.js';
import { entityText, type GuardClaim } from './requests.js';
import { inMs, statement } from './select.js';

export interface Finish {
  kind: 'finish';
  request: PendingRequest;
  status: FinalStatus;
  /** JSON text of the result or the rejection. */
  outcome: string;
  attempts: number;
}

/** The next state of a request that stays pending. */
export interface Reschedule {
  kind: 'reschedule';
  request: PendingRequest;
  status: PendingRequest['status'];
  reason: ParkReason | null;
  /** Until it may run, or until its lease ends. */
  readyInMs: number;
  place: string | null;
  attempts: number;
  crashes: number;
  abandons?: number;
  fence: string;
  ifLost?: GuardClaim['ifLost'];
  /** Kept for operators, in place of the last one. */
  error?: string;
  stack?: string | undefined;
  /** For a request whose entity has only now become known. */
  joins?: { line: Line; entity: string | null };
}

export type Change = Finish | Reschedule;

// Each row finds its change by key. A join would be planned from statistics that are always stale here.
const FINISH = `
  with settled as (
    delete from onceward.pending where seq = any($1::bigint[]) returning *, $2::jsonb -> seq::text as change
  ), stored as (
    insert into onceward.finished
      (seq, created_at, app, scope, request_id, command, entity, input, status, outcome, attempts)
    select seq, created_at, app, scope, request_id, command, entity, input,
      change ->> 1, change ->> 2, (change ->> 3)::int
    from settled where fence = (change ->> 0)::uuid returning 1
  )
  select onceward.expect_rows(count(*), $3) from stored`;

// Whatever parks a request, a call in doubt is what the operator must hear of first.
const RESCHEDULE = `
  with changed as (
    update onceward.pending p
    set (status, reason, ready_at, due_at, place, attempts, crashes, abandons, fence, last_error,
      line, entity, entity_known, if_lost, delayed) = (
      select c.status,
        case when c.reason is not null and exists (select from onceward.steps where seq = p.seq and state = 'in_doubt')
          then 'in_doubt' else c.reason end,
        ${inMs('c.ready')}, case when c.status <> 'parked' and p.if_lost is null then ${inMs('c.ready')} end,
        c.place, c.attempts, c.crashes, coalesce(c.abandons, p.abandons), c.fence, coalesce(c.error, p.last_error),
        coalesce(c.line, p.line), coalesce(c.entity, p.entity), p.entity_known or c.line is not null,
        coalesce(c."ifLost", p.if_lost), false
      from jsonb_to_record($2::jsonb -> p.seq::text) as c (status text, reason text, ready float8, place bigint,
        attempts int, crashes int, abandons int, fence uuid, error text, line bigint, entity text, "ifLost" text))
    where seq = any($1::bigint[]) and fence = ($2::jsonb -> seq::text ->> 'held')::uuid
    returning seq, status, $2::jsonb -> seq::text ->> 'error' as error
  ), noted as (
    insert into onceward.history (seq, event, detail)
    select seq, case status when 'parked' then 'parked' else 'failed' end, error from changed where error is not null
  )
  select onceward.expect_rows(count(*), $3) from changed`;

/** Each change is guarded by its request's fence. If one misses, the transaction cannot commit. */
export function changeStatements(changes: Change[]): QueryConfig[] {
  const finishes = changes.filter((change) => change.kind === 'finish');
  const reschedules = changes.filter((change) => change.kind === 'reschedule');
  return [
    ...keyedStatement(FINISH, finishes, ({ request, status, outcome, attempts }) => {
      return [request.fence, status, outcome, attempts];
    }),
    ...keyedStatement(RESCHEDULE, reschedules, ({ kind, request, stack, readyInMs, joins, ...columns }) => ({
      ...columns,
      held: request.fence,
      ready: readyInMs,
      ...(joins && { line: joins.line, entity: entityText(joins.entity) }),
    })),
  ];
}

function keyedStatement<Kind extends Change>(
  text: string,
  changes: Kind[],
  encode: (change: Kind) => unknown,
): QueryConfig[] {
  if (changes.length === 0) return [];
  const members = changes.map((change) => `"${change.request.seq}":${JSON.stringify(encode(change))}`);
  return [statement(text, [changes.map(({ request }) => request.seq), `{${members.join(',')}}`, changes.length])];
}
