import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows, withinBatchBytes } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import type { RefusalCode } from '../request/errors.js';
import type { Identity } from '../request/identity.js';
import type { KnownRequest } from '../request/stored.js';
import { finishedAmong, keysOf } from './distributed-sql.js';
import { SUSPENDED } from './suspension-sql.js';

const FIND_REQUESTS = `(_app text, _scopes text[], _ids text[], _kept_ms float8) returns table (
  index integer, seq bigint, command text, fingerprint text, status text, reason text, outcome text, attempts integer,
  line bigint, "createdAt" float8, "finishedAt" float8, "readyInMs" float8, "keptForMs" float8,
  suspended text, progress text
) language plpgsql`;

const FOUND = `select wanted.index::int, k.seq, k.command, k.fingerprint, coalesce(p.status, f.status), p.reason, f.outcome,
    coalesce(p.attempts + (p.status = 'running')::int, f.attempts, 0), p.line,
    floor(date_part('epoch', k.created_at) * 1000), floor(date_part('epoch', f.finished_at) * 1000), p.ready_in_ms,
    _kept_ms - floor(date_part('epoch', statement_timestamp() - f.finished_at) * 1000),
    ${SUSPENDED}, coalesce(p.progress, f.progress)
  from unnest(_scopes, _ids) with ordinality as wanted (scope, id, index)`;
const PENDING = 'left join lateral (select * from onceward.pending_now_2 where seq = k.seq limit 1) p on true';
const IS_KEPT = `f.finished_at > statement_timestamp() - _kept_ms * interval '1 ms'`;

export const findRequestsFunction = indexedFunction(
  'find_requests',
  // Each lateral join has a limit, which keeps it one probe of an index.
  `${FIND_REQUESTS} stable as $$
#variable_conflict use_column
begin
  return query ${FOUND}
  cross join lateral (
    select * from onceward.keys where app = _app and scope = wanted.scope and request_id = wanted.id limit 1) k
  ${PENDING}
  left join lateral (select * from onceward.finished where seq = k.seq and p.seq is null limit 1) f on ${IS_KEPT};
end
$$`,
  // The tables are read in the order in which a request passes through them, each with a later snapshot.
  `${FIND_REQUESTS} as $$
#variable_conflict use_column
declare
  _keys onceward.keys[] := array(select distinct k from ${keysOf('_app', '_scopes', '_ids')} k);
begin
  return query ${FOUND}
  join unnest(_keys) k on (k.scope, k.request_id) = (wanted.scope, wanted.id)
  ${PENDING}
  left join ${finishedAmong('select seq from unnest(_keys) where expired_at is null', 'outcome')} f
    on f.seq = k.seq and ${IS_KEPT}
  order by wanted.index;
end
$$`,
);

const FITS = withinBatchBytes('octet_length(outcome)');
const FIND_ONE = `select * from ${findRequestsFunction.name}($1, $2, $3, $4)`;
const FIND_MANY = `
  select index, seq, command, fingerprint, status, reason, attempts, line, "createdAt", "finishedAt", "readyInMs",
    "keptForMs", suspended, progress, case when ${FITS} then outcome end as outcome
  from ${findRequestsFunction.name}($1, $2, $3, $4)`;

/** Whether the request is final, but was read in a batch that had no room for its outcome. */
export function lacksOutcome({ finishedAt, outcome }: KnownRequest): boolean {
  return finishedAt !== null && outcome === null;
}

export async function findRequests(on: Queryable, app: App, wanted: Identity[]): Promise<(KnownRequest | undefined)[]> {
  const values = [
    app.name,
    wanted.map(({ scope }) => scope),
    wanted.map(({ requestId }) => requestId),
    app.retention.resultMs,
  ];
  const found: (KnownRequest | undefined)[] = wanted.map(() => undefined);
  for (const row of await queryRows<KnownRequest & { index: number }>(
    on,
    wanted.length === 1 ? FIND_ONE : FIND_MANY,
    values,
  )) {
    const { scope, requestId } = wanted[row.index - 1] as Identity;
    found[row.index - 1] = Object.assign(row, { scope, requestId });
  }
  return found;
}

/** The input as it was sent, or null once it is no longer kept. */
export async function readInput(on: Queryable, seq: string): Promise<string | null> {
  const [row] = await queryRows<{ input: string }>(
    on,
    `select input from onceward.pending where seq = $1
     union all select input from ${finishedAmong('select $1::bigint', 'input')}`,
    [seq],
  );
  return row?.input ?? null;
}

/** Why a message that named a request was put in quarantine. */
export interface QuarantineReason {
  code: RefusalCode;
  reason: string;
}

/** The latest reason for each identity, if there is one. */
export async function findQuarantined(
  on: Queryable,
  app: string,
  wanted: Identity[],
): Promise<(QuarantineReason | undefined)[]> {
  const rows = await queryRows<QuarantineReason | { code: null }>(
    on,
    `select latest.* from unnest($2::text[], $3::text[]) with ordinality as wanted (scope, id, index)
     left join lateral (
       select code, reason from onceward.quarantine q
       where app = $1 and q.scope = wanted.scope and request_id = wanted.id order by created_at desc limit 1
     ) latest on true order by index`,
    [app, wanted.map(({ scope }) => scope), wanted.map(({ requestId }) => requestId)],
  );
  return rows.map((row) => (row.code === null ? undefined : row));
}
