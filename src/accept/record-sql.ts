import { randomUUID } from 'node:crypto';
import { SHARE_LOCK_TIMEOUT } from '../adapters/postgres/citus.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import { inBothForms, indexedFunction } from '../adapters/postgres/functions.js';
import { asMs, joinLines, plainArray, queryRows, splitLines } from '../adapters/postgres/sql.js';
import type { Identity, Line } from '../request/identity.js';
import type { NewRequest, Submission } from '../request/stored.js';
import { entityText } from '../request/stored.js';

export interface Created {
  seq: string;
  createdAt: number;
  /** Set if the transaction that recorded it has also run it, to whatever end. */
  dealtWith?: boolean;
}

/**
 * Gives each request's number, or null where its id was taken. The arrays hold one member for each request.
 * The primary key of `keys` is what decides that a request is a duplicate.
 */
export const recordFunction = inBothForms(
  'record_requests',
  (distributed) => `(
  _app text, _scopes text[], _ids text[], _commands text[], _inputs text[], _fingerprints text[], _lines bigint[],
  _entities text[], _entities_known boolean[], _due_in_ms float8[], _run_at timestamptz[], _traces text[],
  _if_lost text[], _fences uuid[], _usual_fence uuid
) returns bigint[] language plpgsql as $$
declare
  _seqs bigint[] := array(select nextval('onceward.arrival') from generate_series(1, cardinality(_ids)));
  _keyed bigint[];
  _all_new boolean;
begin
  ${distributed ? SHARE_LOCK_TIMEOUT : ''}
  -- Requests are numbered in arrival order, but their keys go in sorted, so that two batches cannot deadlock.
  with keyed as (
    insert into onceward.keys (seq, app, scope, request_id, command, fingerprint)
    select seq, _app, scope, id, command, fingerprint
    from unnest(_seqs, _scopes, _ids, _commands, _fingerprints) as sent (seq, scope, id, command, fingerprint)
    order by id collate "C", scope collate "C", seq
    on conflict do nothing returning seq)
  select array_agg(seq) into _keyed from keyed;
  if _keyed is null then return '{}'; end if;

  _all_new := cardinality(_keyed) = cardinality(_seqs);
  if not _all_new then
    _seqs := array(select case when seq in (select unnest(_keyed)) then seq end from unnest(_seqs) seq);
  end if;
  insert into onceward.pending
    (seq, line, place, ready_at, due_at, status, if_lost, fence, entity_known,
      app, scope, request_id, command, entity, input, delayed, trace)
  select seq, line,
    -- If a rival took one of the keys meanwhile, its number may be later, so the rest take new places behind it.
    case when delayed then null when _all_new then seq else nextval('onceward.arrival') end,
    case when delayed then run_at when if_lost is null then now() else due_at end,
    case when delayed then run_at when if_lost is null then due_at end,
    case when if_lost is null then 'queued' else 'running' end, if_lost, coalesce(fence, _usual_fence), entity_known,
    _app, scope, id, command, entity, input, delayed, trace
  from unnest(_seqs, _scopes, _ids, _commands, _inputs, _lines, _entities, _entities_known, _due_in_ms, _run_at,
      _traces, _if_lost, _fences)
    as sent (seq, scope, id, command, input, line, entity, entity_known, due_in_ms, run_at, trace, if_lost, fence),
    lateral (select (run_at > statement_timestamp()) is true, statement_timestamp() + due_in_ms * interval '1 ms')
      as times (delayed, due_at)
  where seq is not null;
  return _seqs;
end
$$`,
);

const CALL = `${recordFunction.name}($1, $2, $3, $4, ${splitLines('$5')}, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)`;
const answerWith = (seqs: string): string =>
  `select ${asMs('now()')} as "createdAt", array_to_string(${seqs}, ',', '') as seqs`;
const record = (condition: string): string => answerWith(CALL) + condition;

// It is one statement, so that a request never commits without its supersession. A duplicate has no number, and leaves none.
const recordSuperseding = (condition: string): string => `
  with recorded as materialized (select ${CALL} as seqs${condition}), noted as (
    insert into onceward.supersessions (app, seq, line, command, request_id)
    select $1, seq, line, command, id
    from recorded, unnest(seqs, $7, $4, $3, $16::boolean[]) as sent (seq, line, command, id, supersedes)
    where supersedes and seq is not null)
  ${answerWith('seqs')} from recorded`;

// An insert waits for any open transaction that holds the same key, and the rest of its batch must not.
export const KEY_WAIT_MS = 50;
const LIMIT_WAIT = ` where set_config('lock_timeout', '${KEY_WAIT_MS}', true) is not null`;

/** Gives `undefined` for a request whose id was taken. `alone` says that the statement is a transaction of its own. */
export async function insertRequests(
  on: Queryable,
  app: string,
  requests: NewRequest[],
  alone = false,
): Promise<(Created | undefined)[]> {
  // Postgres pads a short array with nulls, so a column that no request uses is sent empty.
  const rare = (pick: (request: NewRequest) => unknown): unknown[] => (requests.some(pick) ? requests.map(pick) : []);
  const superseding = rare(({ supersedes }) => supersedes);
  const text = (superseding.length > 0 ? recordSuperseding : record)(alone ? LIMIT_WAIT : '');
  const [answer] = await queryRows<{ createdAt: number; seqs: string }>(on, text, [
    app,
    requests.map(({ scope }) => scope),
    requests.map(({ requestId }) => requestId),
    requests.map(({ command }) => command),
    joinLines(requests, ({ input }) => input),
    plainArray(requests, ({ fingerprint }) => fingerprint),
    plainArray(requests, ({ line }) => line),
    requests.map(({ entity }) => entityText(entity)),
    plainArray(requests, ({ entityKnown }) => entityKnown),
    plainArray(requests, ({ dueInMs }) => dueInMs),
    rare(({ runAt }) => runAt?.toISOString()),
    rare(({ trace }) => trace),
    rare(({ claim }) => claim?.ifLost),
    rare(({ claim }) => claim?.fence),
    randomUUID(),
    ...(superseding.length > 0 ? [superseding] : []),
  ]);
  const { createdAt = 0, seqs = '' } = answer ?? {};
  const numbers = seqs.split(',');
  return requests.map((_, index) => {
    const seq = numbers[index];
    return seq ? { seq, createdAt } : undefined;
  });
}

/** Gives a delivery's line if it waits to be run, '' if it needs nothing, and null if no such request is known. */
export const recogniseFunction = indexedFunction(
  'recognise_requests',
  `(_app text, _scopes text[], _ids text[], _fingerprints text[])
returns text[] language plpgsql stable as $$
begin
  return array(
    select (
      select coalesce((
        select line::text from onceward.pending
        where seq = k.seq and status = 'queued' and ready_at <= statement_timestamp()), '')
      from onceward.keys k
      where app = _app and scope = sent.scope and request_id = sent.id and fingerprint = sent.fingerprint)
    from unnest(_scopes, _ids, _fingerprints) as sent (scope, id, fingerprint));
end
$$`,
  // A key that its node does not show yet is met when the request is recorded.
  `(_app text, _scopes text[], _ids text[], _fingerprints text[]) returns text[] language plpgsql as $$
declare
  _seqs jsonb;
begin
  select jsonb_object_agg(concat_ws(chr(10), scope, request_id, fingerprint), seq) into _seqs
  from onceward.keys where app = _app and request_id = any(_ids) and scope = any(_scopes);
  return array(
    select case when known is not null then coalesce((
      select line::text from onceward.pending
      where seq = known and status = 'queued' and ready_at <= statement_timestamp()), '') end
    from unnest(_scopes, _ids, _fingerprints) as sent (scope, id, fingerprint),
      cast(_seqs ->> concat_ws(chr(10), scope, id, fingerprint) as bigint) as known);
end
$$`,
);

/** What a delivery turns out to be. */
export type Recognition =
  /** No request with this id and fingerprint is recorded. */
  | { kind: 'unknown' }
  /** It is recorded, and waits to be run. */
  | { kind: 'ready'; line: Line }
  /** It is recorded, but it is final, running, parked or not yet due. */
  | { kind: 'not-ready' };

/** Tells all that admitting needs to know of most deliveries, at a fraction of the cost of looking them up. */
export async function recogniseRequests(on: Queryable, app: string, sent: Submission[]): Promise<Recognition[]> {
  const text = `select to_json(${recogniseFunction.name}($1, $2, $3, $4)) as found`;
  return readRecognitions(
    await queryRows(on, text, [
      app,
      sent.map(({ scope }) => scope),
      sent.map(({ requestId }) => requestId),
      plainArray(sent, ({ fingerprint }) => fingerprint),
    ]),
  );
}

/** Gives what `recognise_requests` does, for requests that come with their numbers. Null says that one is not pending. */
export const recogniseNumberedFunction = indexedFunction(
  'recognise_numbered',
  `(_app text, _seqs bigint[], _scopes text[], _ids text[]) returns text[] language plpgsql stable as $$
begin
  -- After a failover, a number may have been given out again.
  return array(
    select (
      select case when status = 'queued' and ready_at <= statement_timestamp() then line::text else '' end
      from onceward.pending where seq = sent.seq and (app || ' ' || scope || chr(10) || request_id) = _app || ' ' || sent.scope || chr(10) || sent.id)
    from unnest(_seqs, _scopes, _ids) as sent (seq, scope, id));
end
$$`,
);

/** A request whose sender has recorded it, and has said under which number. */
export type Numbered = Identity & { seq: string; command: string };

export async function recogniseNumbered(on: Queryable, app: string, sent: Numbered[]): Promise<Recognition[]> {
  const text = `select to_json(${recogniseNumberedFunction.name}($1, $2, $3, $4)) as found`;
  const values = [
    app,
    plainArray(sent, ({ seq }) => seq),
    sent.map(({ scope }) => scope),
    sent.map(({ requestId }) => requestId),
  ];
  return readRecognitions(await queryRows(on, text, values));
}

function readRecognitions([answer]: { found: string }[]): Recognition[] {
  const found: (string | null)[] = JSON.parse(answer?.found ?? '[]');
  return found.map((line): Recognition => {
    if (line === null) return { kind: 'unknown' };
    return line === '' ? { kind: 'not-ready' } : { kind: 'ready', line };
  });
}
