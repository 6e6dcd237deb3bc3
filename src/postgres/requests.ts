import { randomUUID } from 'node:crypto';
import type { App } from '../app/app.js';
import type { Identity, Line } from '../request/identity.js';
import { storableText } from '../request/log.js';
import type { ParkReason, Status } from '../request/record.js';
import type { Queryable } from './driver.js';
import { REASON, STATUS } from './lines.js';
import { asMs, inMs, select } from './select.js';

export interface GuardClaim {
  fence: string;
  /** The status that it counts as if the lease ends. */
  ifLost: 'queued' | 'parked';
}

export interface Created {
  seq: string;
  createdAt: number;
}

export interface NewRequest extends Identity {
  command: string;
  /** Canonical JSON, as sent. */
  input: string;
  fingerprint: string;
  runAt: Date | undefined;
  trace: string | undefined;
  line: Line;
  /** `undefined` if this process lacks the command. */
  entity: string | null | undefined;
  /** How long the sweeper leaves it to the queue. */
  dueInMs: number;
  /** A guard is recorded as running, with `dueInMs` as its lease. */
  claim?: GuardClaim;
}

export interface KnownRequest extends Identity {
  seq: string;
  command: string;
  fingerprint: string;
  /** Null once its result has expired. */
  status: Status | null;
  reason: ParkReason | null;
  /** JSON text of the result or the rejection. */
  outcome: string | null;
  attempts: number;
  createdAt: number;
  finishedAt: number | null;
  /** How much longer its result is kept. */
  keptForMs: number | null;
  /** The rest is null for a final request. */
  line: Line | null;
  readyInMs: number | null;
}

// Requests are numbered in arrival order, but their keys go in sorted, so that two batches cannot deadlock.
// If a rival took one of the keys meanwhile, its number may be later, so the rest take new places behind it.
const INSERT = `
  with incoming as materialized (
    select nextval('onceward.arrival') as seq, *
    from json_to_recordset($2) as sent (index int, scope text collate "C", id text collate "C", command text,
      input text, fingerprint text, run timestamptz, line bigint, entity text, known boolean, due float8,
      fence uuid, lost text, trace text)
  ), keyed as (
    insert into onceward.keys (seq, app, scope, request_id, command, fingerprint)
    select seq, $1, scope, id, command, fingerprint from incoming order by id, scope, seq
    on conflict do nothing returning seq
  ), fresh as (
    select *, (run > statement_timestamp()) is true as delayed from incoming where seq in (select seq from keyed)
  ), queued as (
    insert into onceward.pending
      (seq, line, place, ready_at, due_at, status, if_lost, fence, entity_known,
        app, scope, request_id, command, entity, input, delayed, trace)
    select seq, line,
      case when delayed then null when (select count(*) from keyed) = (select count(*) from incoming) then seq
        else nextval('onceward.arrival') end,
      case when delayed then run when lost is null then now() else ${inMs('due')} end,
      case when delayed then run when lost is null then ${inMs('due')} end,
      case when lost is null then 'queued' else 'running' end, lost, coalesce(fence, $3), known,
      $1, scope, id, command, entity, input, delayed, trace
    from fresh order by seq
  )
  select ${asMs('now()')} as "createdAt", coalesce(json_object_agg(index, seq::text), '{}') as seqs from fresh`;

/** Gives `undefined` for a request whose id was taken. */
export async function insertRequests(
  on: Queryable,
  app: string,
  requests: NewRequest[],
): Promise<(Created | undefined)[]> {
  const sent = requests.map((request, index) => ({
    index,
    scope: request.scope,
    id: request.requestId,
    command: request.command,
    input: request.input,
    fingerprint: request.fingerprint,
    run: request.runAt,
    line: request.line,
    entity: entityText(request.entity),
    known: request.entity !== undefined,
    due: request.dueInMs,
    trace: request.trace,
    fence: request.claim?.fence,
    lost: request.claim?.ifLost,
  }));
  const values = [app, JSON.stringify(sent), randomUUID()];
  const [answer] = await select<{ createdAt: number; seqs: string }>(on, INSERT, values);
  const { createdAt = 0, seqs = '{}' } = answer ?? {};
  const byIndex: Record<number, string> = JSON.parse(seqs);
  return requests.map((_, index) => {
    const seq = byIndex[index];
    return seq === undefined ? undefined : { seq, createdAt };
  });
}

/** The entity is stored for people to read. Order goes by the line. */
export function entityText(entity: string | null | undefined): string | null {
  return entity === null || entity === undefined ? null : storableText(String(entity).slice(0, 255));
}

// Each lateral has a limit, which keeps it one index probe whatever the statistics say.
const FIND = `
  select wanted.index::int, k.seq, k.command, k.fingerprint, coalesce(${STATUS}, f.status) as status,
    ${REASON} as reason,
    f.outcome, coalesce(p.attempts + (p.status = 'running')::int, f.attempts, 0) as attempts, p.line,
    ${asMs('k.created_at')} as "createdAt", ${asMs('f.finished_at')} as "finishedAt",
    ${asMs('p.ready_at - statement_timestamp()')} as "readyInMs",
    $4 - ${asMs('statement_timestamp() - f.finished_at')} as "keptForMs"
  from unnest($2::text[], $3::text[]) with ordinality as wanted (scope, id, index)
  cross join lateral (
    select * from onceward.keys where app = $1 and scope = wanted.scope and request_id = wanted.id limit 1) k
  left join lateral (select * from onceward.pending where seq = k.seq limit 1) p on true
  left join lateral (select * from onceward.finished where seq = k.seq and p.seq is null limit 1) f
    on f.finished_at > ${inMs('-$4')}`;

export async function findRequests(on: Queryable, app: App, wanted: Identity[]): Promise<(KnownRequest | undefined)[]> {
  const values = [
    app.name,
    wanted.map(({ scope }) => scope),
    wanted.map(({ requestId }) => requestId),
    app.retention.resultMs,
  ];
  const found: (KnownRequest | undefined)[] = wanted.map(() => undefined);
  for (const row of await select<KnownRequest & { index: number }>(on, FIND, values)) {
    const { scope, requestId } = wanted[row.index - 1] as Identity;
    found[row.index - 1] = Object.assign(row, { scope, requestId });
  }
  return found;
}

export async function readInput(on: Queryable, seq: string): Promise<string | null> {
  const [row] = await select<{ input: string }>(
    on,
    'select input from onceward.pending where seq = $1 union all select input from onceward.finished where seq = $1',
    [seq],
  );
  return row?.input ?? null;
}
