import { randomUUID } from 'node:crypto';
import { SHARE_LOCK_TIMEOUT } from '../adapters/postgres/citus.js';
import { inBothForms } from '../adapters/postgres/functions.js';
import type { Session } from '../adapters/postgres/session.js';
import { asMs, inMs, joinLines, plainArray, queryRows, splitLines, statement } from '../adapters/postgres/sql.js';
import type { NewRequest, PendingRequest } from '../request/stored.js';
import { entityText } from '../request/stored.js';
import type { Change, Finish } from './change.js';
import type { Finished } from './changes-sql.js';
import { writeChanges } from './changes-sql.js';

/**
 * Takes the lines and the keys of new requests, and writes no pending row. `seqs` has each request's number, or null
 * where its id was taken. `blocked` has the lines on which nothing may run: another transaction has them, a recorded
 * request is ahead, or a pause covers one of the requests.
 */
export const takeKeysFunction = inBothForms(
  'take_keys',
  (
    distributed,
  ) => `(_app text, _scopes text[], _ids text[], _commands text[], _fingerprints text[], _lines bigint[], _distinct_lines bigint[],
  out seqs bigint[], out blocked bigint[]) language plpgsql as $$
declare
  _keyed bigint[];
begin
  ${distributed ? SHARE_LOCK_TIMEOUT : ''}
  blocked := array(select line from unnest(_distinct_lines) line where not pg_try_advisory_xact_lock(line));
  seqs := array(select nextval('onceward.arrival') from generate_series(1, cardinality(_ids)));
  -- The keys go in sorted, as they do when requests are only recorded, so that two batches cannot deadlock.
  with keyed as (
    insert into onceward.keys (seq, app, scope, request_id, command, fingerprint)
    select seq, _app, scope, id, command, fingerprint
    from unnest(seqs, _scopes, _ids, _commands, _fingerprints) as sent (seq, scope, id, command, fingerprint)
    order by id collate "C", scope collate "C", seq
    on conflict do nothing returning seq)
  select coalesce(array_agg(seq), '{}') into _keyed from keyed;
  if cardinality(_keyed) < cardinality(seqs) then
    seqs := array(select case when seq in (select unnest(_keyed)) then seq end from unnest(seqs) seq);
  end if;
  -- This comes after the keys, so that it sees the first copy of a duplicate that had to be waited for.
  blocked := blocked || array(
    select asked.line from unnest(_distinct_lines) as asked (line) cross join lateral (
      select from onceward.pending where line = asked.line and place is not null limit 1) ahead);
  if exists (select from onceward.pauses where app = _app) then
    blocked := blocked || array(
      select line from unnest(_lines, _commands, _scopes) as sent (line, command, scope) where exists (
        select from onceward.pauses pause
        where app = _app and pause.command in (sent.command, '') and pause.scope in (sent.scope, chr(10))));
  end if;
end
$$`,
);

const TAKE_KEYS = `select array_to_string(seqs, ',', '') as seqs, array_to_string(blocked, ',') as blocked,
  ${asMs('now()')} as "nowMs", pg_backend_pid() as "backendPid" from ${takeKeysFunction.name}($1, $2, $3, $4, $5, $6, $7)`;

export interface TakenKeys {
  /** One for each request that was sent. It is `undefined` where the id was taken. */
  numbered: (PendingRequest | undefined)[];
  /** Those that may run now, in order. */
  runnable: PendingRequest[];
  nowMs: number;
  backendPid: number;
}

export async function takeKeys(session: Session, app: string, sent: NewRequest[]): Promise<TakenKeys> {
  type Answer = Pick<TakenKeys, 'nowMs' | 'backendPid'> & { seqs: string; blocked: string };
  const [{ nowMs, backendPid, ...answer }] = (await queryRows(session, TAKE_KEYS, [
    app,
    sent.map(({ scope }) => scope),
    sent.map(({ requestId }) => requestId),
    sent.map(({ command }) => command),
    plainArray(sent, ({ fingerprint }) => fingerprint),
    plainArray(sent, ({ line }) => line),
    plainArray([...new Set(sent.map(({ line }) => line))], String),
  ])) as [Answer];
  session.writable = true;
  const [seqs, blocked] = [answer.seqs.split(','), new Set(answer.blocked.split(','))];
  const [fence, readAt] = [randomUUID(), performance.now()];
  const numbered = sent.map((request, index) => {
    const seq = seqs[index];
    return seq ? asPending(request, seq, fence, nowMs, readAt) : undefined;
  });
  const runnable = numbered.filter((request): request is PendingRequest =>
    Boolean(request && !blocked.has(request.line)),
  );
  return { numbered, runnable, nowMs, backendPid };
}

/** The row that the request would have had. */
function asPending(request: NewRequest, seq: string, fence: string, nowMs: number, readAt: number): PendingRequest {
  return {
    seq,
    line: request.line,
    scope: request.scope,
    requestId: request.requestId,
    command: request.command,
    entity: entityText(request.entity),
    entityKnown: true,
    input: request.input,
    status: 'queued',
    reason: null,
    fence,
    attempts: 0,
    crashes: 0,
    interruptions: 0,
    abandons: 0,
    readyInMs: 0,
    dueInMs: request.dueInMs,
    ageMs: 0,
    nowMs,
    workflowState: null,
    readAt,
    throttledBy: null,
    paused: false,
    begun: false,
    trace: request.trace ?? null,
  };
}

export const insertFinishedFunction = inBothForms(
  'insert_finished',
  () => `(_app text, _seqs bigint[], _scopes text[], _ids text[], _commands text[], _entities text[], _inputs text[],
  _statuses text[], _outcomes text[], _attempts integer[]) returns float8 language plpgsql as $$
begin
  insert into onceward.finished (created_at, app, seq, scope, request_id, command, entity, input, status, outcome, attempts)
  select now(), _app, * from unnest(_seqs, _scopes, _ids, _commands, _entities, _inputs, _statuses, _outcomes, _attempts);
  return ${asMs('statement_timestamp()')};
end
$$`,
);

const INSERT_FINISHED = `select false as "hasNotices",
  ${insertFinishedFunction.name}($1, $2, $3, $4, $5, $6, ${splitLines('$7')}, $8, ${splitLines('$9')}, $10) as "finishedAt"`;

// They take their places now, behind whatever was recorded since they were numbered.
const INSERT_PENDING = `
  insert into onceward.pending
    (app, seq, scope, request_id, command, entity, input, line, trace, fence, place, ready_at, due_at, entity_known, delayed)
  select $1, *, $10::uuid, nextval('onceward.arrival'), now(), ${inMs('$11')}, true, false
  from unnest($2::bigint[], $3::text[], $4::text[], $5::text[], $6::text[], ${splitLines('$7')}, $8::bigint[], $9::text[])`;

function columnsOf(app: string, requests: PendingRequest[]): unknown[] {
  return [
    app,
    plainArray(requests, ({ seq }) => seq),
    requests.map(({ scope }) => scope),
    requests.map(({ requestId }) => requestId),
    requests.map(({ command }) => command),
    requests.map(({ entity }) => entity),
    joinLines(requests, ({ input }) => input as string),
  ];
}

/** Stores the requests that `takeKeys` numbered: each as final, or else as pending and then with its change. */
export function writeUnrecorded(
  session: Session,
  app: string,
  numbered: TakenKeys['numbered'],
  changes: Change[],
  dueInMs: number,
): { left: PendingRequest[]; finished: Promise<Finished | undefined> } {
  const finishes = changes.filter((change): change is Finish => change.kind === 'finish');
  const kinds = new Map(changes.map(({ request, kind }) => [request.seq, kind]));
  const pending = numbered.filter((request): request is PendingRequest =>
    Boolean(request && kinds.get(request.seq) !== 'finish'),
  );
  if (pending[0]) {
    const rest = [
      plainArray(pending, ({ line }) => line),
      pending.map(({ trace }) => trace),
      pending[0].fence,
      dueInMs,
    ];
    session.send(statement(INSERT_PENDING, [...columnsOf(app, pending), ...rest]));
    void session.track(
      writeChanges(
        session,
        changes.filter(({ kind }) => kind === 'reschedule'),
      ),
    );
  }
  const insertFinished = async (): Promise<Finished | undefined> => {
    if (finishes.length === 0) return undefined;
    const [finished] = await queryRows<Finished>(session, INSERT_FINISHED, [
      ...columnsOf(
        app,
        finishes.map(({ request }) => request),
      ),
      plainArray(finishes, ({ status }) => status),
      joinLines(finishes, ({ outcome }) => outcome),
      plainArray(finishes, ({ attempts }) => attempts),
    ]);
    return finished;
  };
  return { left: pending.filter(({ seq }) => !kinds.has(seq)), finished: insertFinished() };
}
