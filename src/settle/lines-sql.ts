import type { QueryConfig } from 'pg';
import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import type { Session } from '../adapters/postgres/session.js';
import { asMs, inMs, plainArray, queryRows, statement, withinBatchBytes } from '../adapters/postgres/sql.js';
import type { Line } from '../request/identity.js';
import type { PendingRequest } from '../request/stored.js';

const COLUMNS = `p.seq, p.line, p.scope, p.request_id as "requestId", p.command, p.entity, p.interruptions,
  p.begun, p.trace, p.status, p.reason, p.fence, p.attempts, p.crashes, p.abandons, p.entity_known as "entityKnown",
  p.ready_in_ms as "readyInMs", p.due_in_ms as "dueInMs", p.age_ms as "ageMs",
  p.throttled_by as "throttledBy", p.paused, p.workflow_state as "workflowState", ${asMs('statement_timestamp()')} as "nowMs"`;

/** The columns of a `PendingRequest` with its input left unread, from a row `p` of `onceward.pending_now_2`. */
export const PENDING_COLUMNS = `${COLUMNS}, null as input`;

export async function selectPending(on: Queryable, text: string, values: unknown[]): Promise<PendingRequest[]> {
  return stampRead(await queryRows(on, text, values));
}

function stampRead(requests: (PendingRequest & { readAt: number })[]): PendingRequest[] {
  const readAt = performance.now();
  for (const request of requests) request.readAt = readAt;
  return requests;
}

export interface LineToOpen {
  line: Line;
  /** How many requests the caller may change. One more is read, so that it can be woken. */
  limit: number;
  /** Wait for the line's lock, instead of leaving the line to whoever has it. */
  wait: boolean;
}

export interface OpenLines {
  /** The first requests of each line that is now ours, in order and locked. */
  requests: Map<Line, PendingRequest[]>;
  /** The process id of this transaction's backend. It is known only if a request was read. */
  backendPid: number | undefined;
}

/**
 * Takes lines until the transaction ends, and gives the first requests of each, locked. A line that another
 * transaction has is given as one row in which all but `line` is null.
 */
export const openLinesFunction = indexedFunction(
  'open_lines',
  `(_lines bigint[], _limits integer[], _waited_for bigint[])
returns setof onceward.pending_now_2 language plpgsql as $$
declare
  _line bigint;
  _contested bigint[] := '{}';
  _marker onceward.pending_now_2;
begin
  -- Row locks alone cannot keep a line to one runner: a request that commits late lands ahead of the locked rows.
  -- Waiting locks come first and in order, so they cannot deadlock.
  if cardinality(_waited_for) > 0 then
    foreach _line in array array(select unnest(_waited_for) order by 1) loop
      perform pg_advisory_xact_lock(_line);
    end loop;
  end if;
  foreach _line in array _lines loop
    if not pg_try_advisory_xact_lock(_line) then
      _contested := _contested || _line;
      _marker.line := _line;
      return next _marker;
    end if;
  end loop;
  -- The read is a statement of its own, since it needs a snapshot that was taken after the locks.
  return query
  select p.* from unnest(_lines, _limits) as asked (line, most)
  cross join lateral (
    select * from onceward.pending_now_2 where line = asked.line and place is not null
    order by place limit asked.most for update) p
  where asked.line <> all(_contested);
end
$$`,
);

/** Opens one line, as every handler and step does. Setting up a join would cost more than the read. */
export const openLineFunction = indexedFunction(
  'open_line',
  `(_line bigint, _limit integer, _wait boolean)
returns setof onceward.pending_now_2 language plpgsql as $$
declare
  _marker onceward.pending_now_2;
begin
  if _wait then
    perform pg_advisory_xact_lock(_line);
  elsif not pg_try_advisory_xact_lock(_line) then
    _marker.line := _line;
    return next _marker;
    return;
  end if;
  return query
  select * from onceward.pending_now_2 where line = _line and place is not null order by place limit _limit for update;
end
$$`,
);

export const HEAD_MOVED = 'OW003';

/**
 * Takes a line whose head was read earlier, and raises unless that is still its head, unchanged and not paused. It also
 * wakes the request behind, since the sweeper may have put that off after the read, and cannot while the head is locked.
 */
export const holdLineFunction = indexedFunction(
  'hold_line',
  `(_line bigint, _seq bigint, _fence uuid, _lease_ms float8) returns integer language plpgsql as $$
declare
  _row record;
  _held boolean := false;
begin
  if pg_try_advisory_xact_lock(_line) then
    for _row in
      select seq, fence, paused, due_at, ready_at from onceward.pending_now_2
      where line = _line and place is not null order by place limit 2 for update
    loop
      if not _held then
        _held := _row.seq = _seq and _row.fence = _fence and not _row.paused and _row.ready_at <= now();
        exit when not _held;
      elsif _row.due_at > greatest(_row.ready_at, now()) + _lease_ms * interval '1 ms' then
        update onceward.pending set due_at = greatest(ready_at, ${inMs('_lease_ms')}) where seq = _row.seq;
      end if;
    end loop;
  end if;
  if not _held then raise exception 'The head of the line has changed' using errcode = '${HEAD_MOVED}'; end if;
  return pg_backend_pid();
end
$$`,
);

/** Like `openingOf`, this holds no text of the user's. */
export function holdingOf({ line, seq, fence }: PendingRequest, leaseMs: number): string {
  return `select ${holdLineFunction.name}('${BigInt(line)}', ${BigInt(seq)}, '${fence}', ${leaseMs}) as "backendPid"`;
}

export const readHeadsFunction = indexedFunction(
  'read_heads',
  `(_lines bigint[]) returns setof onceward.pending_now_2 language plpgsql stable as $$
begin
  return query
  select p.* from unnest(_lines) as asked (line) cross join lateral (
    select * from onceward.pending_now_2 where line = asked.line and place is not null order by place limit 2) p;
end
$$`,
);

const READ_AHEAD_BYTES = 16_384;
const READ_HEADS = `select ${COLUMNS}, case when octet_length(p.input) <= ${READ_AHEAD_BYTES} then p.input end as input
  from ${readHeadsFunction.name}($1) p`;

/** The first two requests of each line, with no lock. A large input is left unread. */
export function readHeads(on: Queryable, lines: Line[]): Promise<PendingRequest[]> {
  return selectPending(on, READ_HEADS, [plainArray(lines, String)]);
}

const BOUNDED_INPUT = `case when ${withinBatchBytes('octet_length(p.input)')} then p.input end`;

/** The statement that opens lines. It holds only numbers, so it needs no parameters, and can share the message of BEGIN. */
export function openingOf(asked: LineToOpen[]): string {
  const from = (call: string, input: string): string =>
    `select ${COLUMNS}, ${input} as input, pg_backend_pid() as "backendPid" from ${call} p`;
  const [only] = asked;
  if (only && asked.length === 1) {
    const call = `${openLineFunction.name}('${BigInt(only.line)}', ${only.limit + 1}, ${only.wait})`;
    return from(call, only.limit > 1 ? BOUNDED_INPUT : 'p.input');
  }
  const lines = (some: LineToOpen[]): string => plainArray(some, ({ line }) => String(BigInt(line)));
  const limits = plainArray(asked, ({ limit }) => limit + 1);
  return from(
    `${openLinesFunction.name}('${lines(asked)}', '${limits}', '${lines(asked.filter(({ wait }) => wait))}')`,
    BOUNDED_INPUT,
  );
}

/** Reads the answer to `openingOf`. The lines are ours until the transaction ends. Every run of a request begins here. */
export async function openLines(session: Session, asked: LineToOpen[]): Promise<OpenLines> {
  const rows = stampRead((await session.begun).rows);
  session.writable = true;
  const requests = new Map<Line, PendingRequest[]>(asked.map(({ line }) => [line, []]));
  for (const row of rows) {
    if (row.seq === null) requests.delete(row.line);
    else requests.get(row.line)?.push(row);
  }
  return { requests, backendPid: (rows[0] as { backendPid?: number } | undefined)?.backendPid };
}

const HEADS = `
  select head.seq from unnest($1::bigint[]) as asked (line)
  cross join lateral (
    select seq from onceward.pending where line = asked.line and place is not null order by place limit 1) head`;

/** Makes the first request of each line due within `dueInMs`. It skips a locked one, since somebody is dealing with that. */
export function makeHeadsDue(lines: Line[], dueInMs: number): QueryConfig {
  return statement(
    `update onceward.pending set due_at = greatest(ready_at, ${inMs('$2')})
     where seq = any(array(
       select seq from onceward.pending
       where seq = any(array(${HEADS})) and due_at > greatest(ready_at, ${inMs('$2')})
       for update skip locked))`,
    [lines, dueInMs],
  );
}

/** Call it after a commit in which requests left these lines, since two that leave at once each see the other there. */
export async function makeHeadsDueAgain(on: Queryable, lines: Line[]): Promise<void> {
  if (lines.length > 0) await on.query(makeHeadsDue(lines, 0)).catch(() => undefined);
}

/** Locks requests wherever they stand in their lines. */
export function lockRequests(transaction: Queryable, seqs: string[]): Promise<PendingRequest[]> {
  const text = `select ${PENDING_COLUMNS} from onceward.pending_now_2 p where seq = any($1::bigint[]) order by seq for update`;
  return selectPending(transaction, text, [seqs]);
}

/** Ends a backend that still runs a statement for a handler that timed out, if it still holds the line. */
export async function terminateBackend(on: Queryable, backendPid: number, line: Line): Promise<void> {
  await queryRows(
    on,
    `select pg_terminate_backend(pid) from pg_locks
     where pid = $1 and locktype = 'advisory' and granted and (classid::bigint << 32 | objid::bigint) = $2`,
    [backendPid, line],
  );
}
