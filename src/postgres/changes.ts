import type { Line } from '../request/identity.js';
import type { FinalStatus, ParkReason } from '../request/record.js';
import type { PendingRequest } from './lines.js';
import { entityText } from './requests.js';
import { inMs, statement } from './select.js';
import type { Session } from './session.js';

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
  fence: string;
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

const RESCHEDULE = `
  with changed as (
    update onceward.pending p
    set (status, reason, ready_at, due_at, place, attempts, crashes, fence, last_error, line, entity, entity_known) = (
      select c.status, c.reason, ${inMs('c.ready')}, case when c.status <> 'parked' then ${inMs('c.ready')} end,
        c.place, c.attempts, c.crashes, c.fence, coalesce(c.error, p.last_error),
        coalesce(c.line, p.line), coalesce(c.entity, p.entity), p.entity_known or c.line is not null
      from jsonb_to_record($2::jsonb -> p.seq::text) as c (status text, reason text, ready float8, place bigint,
        attempts int, crashes int, fence uuid, error text, line bigint, entity text))
    where seq = any($1::bigint[]) and fence = ($2::jsonb -> seq::text ->> 'held')::uuid returning 1
  )
  select onceward.expect_rows(count(*), $3) from changed`;

/** Sends the changes. Each is guarded by its request's fence; if one misses, the transaction cannot commit. */
export function writeChanges(session: Session, changes: Change[]): void {
  const send = <Kind extends Change>(text: string, ofKind: Kind[], encode: (change: Kind) => unknown): void => {
    if (ofKind.length === 0) return;
    const members = ofKind.map((change) => `"${change.request.seq}":${JSON.stringify(encode(change))}`);
    session.send(statement(text, [ofKind.map(({ request }) => request.seq), `{${members.join(',')}}`, ofKind.length]));
  };
  send(
    FINISH,
    changes.filter((change) => change.kind === 'finish'),
    ({ request, status, outcome, attempts }) => [request.fence, status, outcome, attempts],
  );
  send(
    RESCHEDULE,
    changes.filter((change) => change.kind === 'reschedule'),
    ({ request, status, reason, readyInMs, place, attempts, crashes, fence, error, joins }) => ({
      ...{ held: request.fence, status, reason, ready: readyInMs, place, attempts, crashes, fence, error },
      ...(joins && { line: joins.line, entity: entityText(joins.entity) }),
    }),
  );
}
