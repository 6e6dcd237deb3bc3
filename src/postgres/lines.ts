import type { QueryConfig } from 'pg';
import { groupBy } from '../flow/batcher.js';
import type { Identity, Line } from '../request/identity.js';
import type { ParkReason } from '../request/record.js';
import type { Queryable } from './driver.js';
import { asMs, inMs, select, statement } from './select.js';
import type { Session } from './session.js';

export interface PendingRequest extends Identity {
  seq: string;
  line: Line;
  place: string | null;
  command: string;
  entity: string | null;
  input: string;
  status: 'queued' | 'running' | 'parked';
  reason: ParkReason | null;
  fence: string;
  attempts: number;
  crashes: number;
  abandons: number;
  entityKnown: boolean;
  /** Until it may run, or until its lease ends. Negative once that has passed. */
  readyInMs: number;
  /** Null while it is parked, and for a guard. */
  dueInMs: number | null;
  /** When it was read, it was this old and `performance.now()` was `readAt`. */
  ageMs: number;
  readAt: number;
  begun: boolean;
  trace: string | null;
}

/** For a pending row `p`. A guard whose lease has ended counts as what it asked for, until someone writes to it. */
const LOST = `(p.status = 'running' and p.if_lost is not null and p.ready_at < clock_timestamp())`;
export const STATUS = `case when ${LOST} then p.if_lost else p.status end`;
export const REASON = `case when ${LOST} and p.if_lost = 'parked' then 'in_doubt' else p.reason end`;

export const PENDING_COLUMNS = `p.seq, p.line, p.place, p.scope, p.request_id as "requestId", p.command, p.entity, p.input, p.begun, p.trace,
  ${STATUS} as status, ${REASON} as reason, p.fence, p.attempts + ${LOST}::int as attempts,
  p.crashes, p.abandons, p.entity_known as "entityKnown",
  ${asMs('p.ready_at - clock_timestamp()')} as "readyInMs", ${asMs('p.due_at - clock_timestamp()')} as "dueInMs",
  ${asMs('clock_timestamp() - p.created_at')} as "ageMs"`;

export async function selectPending(on: Queryable, text: string, values: unknown[]): Promise<PendingRequest[]> {
  const requests = await select<PendingRequest>(on, text, values);
  const readAt = performance.now();
  for (const request of requests) request.readAt = readAt;
  return requests;
}

export interface LineRequest {
  line: Line;
  /** How many requests the caller may change. One more is read, so that it can be woken. */
  limit: number;
  /** Wait for the line's lock, instead of leaving the line to whoever has it. */
  wait: boolean;
}

export interface OpenLines {
  /** The first requests of each line that is now ours, in order and locked. */
  requests: Map<Line, PendingRequest[]>;
  backendPid: number;
  serverUpMs: number;
}

// Row locks alone cannot keep a line to one runner: a request that commits late lands ahead of the locked rows.
// Waiting locks come first and in order, so they cannot deadlock. The setting hands the winners to the next
// statement, which needs a snapshot taken after the locks, without a round trip.
const LOCK = `
  select set_config('onceward.lines', coalesce(array_agg(line), '{}')::text, true) as lines,
    pg_backend_pid() as "backendPid", ${asMs('now() - pg_postmaster_start_time()')} as "serverUpMs"
  from (select * from unnest($1::bigint[], $2::boolean[]) as asked (line, wait) order by wait desc, line offset 0) asked
  where case when wait then pg_advisory_xact_lock(line) is not null else pg_try_advisory_xact_lock(line) end`;

const READ = `
  select ${PENDING_COLUMNS}
  from (
    select * from unnest($1::bigint[], $2::int[]) as asked (line, most)
    where line in (select unnest(current_setting('onceward.lines')::bigint[])) offset 0) asked
  cross join lateral (
    select * from onceward.pending where line = asked.line and place is not null
    order by place limit asked.most + 1 for update) p`;

/** Takes lines until the transaction ends. Every run of a request begins here. */
export async function openLines(session: Session, asked: LineRequest[]): Promise<OpenLines> {
  const lines = asked.map(({ line }) => line);
  const [[locked], rows] = await Promise.all([
    select<Omit<OpenLines, 'requests'> & { lines: string }>(session, LOCK, [lines, asked.map(({ wait }) => wait)]),
    selectPending(session, READ, [lines, asked.map(({ limit }) => limit)]),
    session.confirm(),
  ]);
  session.writable = true;
  const byLine = groupBy(rows, ({ line }) => line);
  const ours = locked?.lines.match(/-?\d+/g) ?? [];
  return {
    requests: new Map(ours.map((line) => [line, byLine.get(line) ?? []])),
    backendPid: locked?.backendPid ?? 0,
    serverUpMs: locked?.serverUpMs ?? 0,
  };
}

const HEADS = `
  from unnest($1::bigint[]) as asked (line)
  cross join lateral (
    select * from onceward.pending where line = asked.line and place is not null order by place limit 1) head`;

export type Head = Pick<PendingRequest, 'line' | 'command' | 'status' | 'crashes'>;

/** The first request of each line, where a worker could act on it now. */
export function readyHeads(on: Queryable, lines: Line[]): Promise<Head[]> {
  return select<Head>(
    on,
    `select head.line, head.command, head.status, head.crashes ${HEADS}
     where head.due_at is not null and head.ready_at <= now()`,
    [lines],
  );
}

/** Makes the first request of each line due within `dueInMs`. One that is locked is in someone's hands. */
export function wakeHeads(lines: Line[], dueInMs: number): QueryConfig {
  return statement(
    `update onceward.pending set due_at = greatest(ready_at, ${inMs('$2')})
     where seq = any(array(
       select seq from onceward.pending
       where seq = any(array(select head.seq ${HEADS})) and due_at > greatest(ready_at, ${inMs('$2')})
       for update skip locked))`,
    [lines, dueInMs],
  );
}

/** Ends a backend that still runs a statement for a handler that timed out, if it still holds the line. */
export async function evict(on: Queryable, backendPid: number, line: Line): Promise<void> {
  await select(
    on,
    `select pg_terminate_backend(pid) from pg_locks
     where pid = $1 and locktype = 'advisory' and granted and (classid::bigint << 32 | objid::bigint) = $2`,
    [backendPid, line],
  );
}

/** Locks requests wherever they stand in their lines. */
export function lockRequests(transaction: Queryable, seqs: string[]): Promise<PendingRequest[]> {
  const text = `select ${PENDING_COLUMNS} from onceward.pending p where seq = any($1::bigint[]) order by seq for update`;
  return selectPending(transaction, text, [seqs]);
}
