import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, inMs, queryRows, withinBatchBytes } from '../adapters/postgres/sql.js';
import type { Count, ListedRequest, ListFilter } from '../define/admin.js';
import type { App } from '../define/app.js';
import { storableText } from '../request/log.js';
import type { KnownRequest } from '../request/stored.js';
import { entityText } from '../request/stored.js';
import { SUSPENDED } from '../results/suspension-sql.js';
import { activityOf } from './activity-sql.js';
import { keptOf } from './kept-sql.js';
import type { PageRow } from './paged.js';
import { parkedOrGuards } from './pending-counts-sql.js';
import { revisionOf } from './revision-sql.js';

export interface ListedRow extends KnownRequest, PageRow {
  entity: string | null;
  lastError: string | null;
  revision: string;
  begun: boolean;
  activity: ListedRequest['activity'];
  /** JSON text. */
  kept: string | null;
}

// A request is numbered in the transaction that dates it. So none that is older than `until` has a higher number than
// one that is a day younger, and the walk from the newest can begin there.
const NUMBER_A_DAY_LATER = `coalesce((
  select seq from onceward.finished
  where app = $1 and finished_at >= $11 + interval '1 day' and created_at >= $11 + interval '1 day'
  order by finished_at limit 1), ${2n ** 63n - 1n})`;

// Statements are planned with their values, so a filter that is null costs nothing.
const MATCHES = `app = $1 and ($2::bigint is null or seq < $2) and ($4::text is null or scope = $4)
  and ($5::text is null or request_id = $5) and ($6::text is null or command = $6) and ($7::text is null or entity = $7)
  and ($10::timestamptz is null or created_at >= $10)
  and ($11::timestamptz is null or created_at < $11 and seq < ${NUMBER_A_DAY_LATER})
  and ($5 is null or seq = any(array(
    -- Citus reads a materialized query apart, and would otherwise refuse to join two tables that it spreads differently.
    with own as materialized (
      select seq from onceward.keys where app = $1 and request_id = $5 and ($4 is null or scope = $4))
    select seq from own)))`;

// This lets indexes find the parked requests among any number of others.
const PARKED_BY_INDEX = `($8 is distinct from 'parked' and $9 is null and $13 is not true
  or seq = any(${parkedOrGuards('$1')}))`;

const PENDING = `onceward.pending_now_2 p where ${MATCHES}
  and ($8::text is null or status = $8 and $8 in ('queued', 'running', 'parked')) and ($9::text is null or reason = $9)
  and ($13::boolean is null or (${keptOf('p')} is not null) = $13) and ${PARKED_BY_INDEX}
  and ($14::boolean is null or (suspended_on is not null) = $14)`;

const FINISHED = `onceward.finished where ${MATCHES} and $9::text is null and finished_at > ${inMs('-$12')}
  and ($8 is null or status = $8 and $8 in ('succeeded', 'rejected', 'cancelled')) and $13 is not true
  and $14 is not true`;

const PENDING_COLUMNS = `seq, scope, request_id, command, entity, status, reason, fence, if_lost, null::text as outcome,
  attempts + (status = 'running')::int as attempts, last_error, created_at, null::timestamptz as finished_at,
  suspended_on, progress, begun, ready_at`;

const NEWEST = `
  select * from ((
    select ${PENDING_COLUMNS} from ${PENDING} order by seq desc limit $3
  ) union all (
    select seq, scope, request_id, command, entity, status, null, null, null, outcome, attempts, null,
      created_at, finished_at, null, progress, false, null
    from ${FINISHED} order by seq desc limit $3
  )) found order by seq desc limit $3`;

const FITS = withinBatchBytes(
  'coalesce(octet_length(outcome), octet_length(last_error), 0) + coalesce(octet_length(progress), 0)',
);

const listOf = (rows: string): string => `
  select seq, scope, request_id as "requestId", command, entity, status, reason, attempts, begun, fits,
    case when fits then progress end as progress, ${SUSPENDED} as suspended,
    case when fits then outcome end as outcome, case when fits then last_error end as "lastError",
    ${asMs('created_at')} as "createdAt", ${asMs('finished_at')} as "finishedAt",
    ${revisionOf('p')} as revision, ${keptOf('p')} as kept, ${activityOf('p', '$1')} as activity
  from (select *, ${FITS} as fits from (${rows}) listed) p order by seq desc`;

const MOST_COUNTED = 10_000;
const COUNT = `select count(*)::int from ((select from ${PENDING} limit $3) union all (select from ${FINISHED} limit $3) limit $3) found`;

type Range = { before: string | undefined; limit: number };

function valuesOf(app: App, filter: ListFilter, { before, limit }: Range): unknown[] {
  const { scope, requestId, command, entity, status, reason, kept, suspended, since, until } = filter;
  const texts = [scope, requestId, command, entityText(entity), status, reason].map(
    (text) => text && storableText(text),
  );
  return [app.name, before, limit, ...texts, since, until, app.retention.resultMs, kept, suspended];
}

export function listRequests(on: Queryable, app: App, filter: ListFilter, range: Range): Promise<ListedRow[]> {
  return queryRows<ListedRow>(on, listOf(NEWEST), valuesOf(app, filter, range));
}

/** Those of the requests that are still pending, oldest first. */
export async function listPending(on: Queryable, app: string, seqs: string[]): Promise<ListedRow[]> {
  const rows = `select ${PENDING_COLUMNS} from onceward.pending_now_2 where app = $1 and seq = any($2::bigint[])`;
  return (await queryRows<ListedRow>(on, listOf(rows), [app, seqs])).reverse();
}

export async function countRequests(on: Queryable, app: App, filter: ListFilter): Promise<Count> {
  const range = { before: undefined, limit: MOST_COUNTED + 1 };
  const [{ count }] = (await queryRows(on, COUNT, valuesOf(app, filter, range))) as [Count];
  return { count: Math.min(count, MOST_COUNTED), more: count > MOST_COUNTED };
}

/** The scopes that have used an id, tombstones included. */
export function listScopes(on: Queryable, app: string, requestId: string, limit: number): Promise<{ scope: string }[]> {
  const text = 'select scope from onceward.keys where app = $1 and request_id = $2 order by scope limit $3';
  return queryRows<{ scope: string }>(on, text, [app, requestId, limit]);
}
