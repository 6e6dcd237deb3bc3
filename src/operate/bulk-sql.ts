import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { BulkAccount, BulkPreview, BulkTarget } from '../define/bulk.js';
import { storableText } from '../request/log.js';
import type { ParkReason } from '../request/record.js';
import { entityText, type PendingRequest } from '../request/stored.js';
import { PENDING_COLUMNS, selectPending } from '../settle/lines-sql.js';
import { keptOf } from './kept-sql.js';

const MOST_COUNTED = 100_000;
const SHOWN = 10;
const MOST_GROUPS = 50;
const CAUSES_SHOWN = 5;

const CAUSE = `to_hex(hashtext(translate(left(coalesce(last_error, ''), 48), '0123456789', '')))`;

// A row's `ready_at` is when it parked. Statements are planned with their values, so a field that is null costs nothing.
const MATCHES = `app = $1 and status = $3 and if_lost is null
  and case status when 'parked' then ready_at else created_at end <= $4
  and ($5::text is null or scope = $5) and ($6::text is null or command = $6) and ($7::text is null or entity = $7)
  and ($8::text is null or reason = $8) and ($9::text is null or ${CAUSE} = $9)
  and ($10::timestamptz is null or created_at >= $10) and ($11::timestamptz is null or created_at < $11)`;

/** Why a matching row is left out, or null. */
const EXCLUSION = `case when reason = 'in_doubt' then 'inDoubt' when ${keptOf('p')} is not null then 'kept'
  when begun and $2 = 'cancel' then 'begun' end`;

// The middle condition follows from the last, and is far cheaper among a million suspended workflows.
const INCLUDED = `onceward.pending p where ${MATCHES} and not (begun and $2 = 'cancel') and ${EXCLUSION} is null`;
const EXCLUDED = `onceward.pending p where ${MATCHES} and (begun or reason = 'in_doubt') and ${EXCLUSION} is not null`;

export interface Selection extends BulkTarget {
  app: string;
  asOf: Date;
}

function valuesOf({ app, action, asOf, filter }: Selection): unknown[] {
  const { status = 'parked', scope, command, entity, reason, cause, since, until } = filter;
  const texts = [scope, command, entityText(entity), reason, cause].map((text) => text && storableText(text));
  return [app, action, status, asOf, ...texts, since, until];
}

/** The next millisecond, so that all which has happened so far is earlier. */
export async function readAsOf(on: Queryable): Promise<Date> {
  const [row] = await queryRows<{ ms: number }>(on, `select ${asMs('statement_timestamp()')} + 1 as ms`);
  return new Date(row?.ms as number);
}

type Counted = Omit<BulkPreview<never>, 'asOf' | 'first'>;

export async function countSelected(on: Queryable, selection: Selection): Promise<Counted> {
  const rows = await queryRows<{
    exclusion: keyof Counted['leftOut'] | null;
    scope: string | null;
    count: number;
    total: number;
    scopes: number;
  }>(
    on,
    `select * from (
       select *, sum(count) over alike ::int as total, count(*) over alike ::int as scopes,
         row_number() over (partition by exclusion order by count desc, scope) as rank
       from (
         select exclusion, scope, count(*)::int from (
           (select null as exclusion, scope from ${INCLUDED} limit ${MOST_COUNTED + 1})
           union all (select ${EXCLUSION}, '' from ${EXCLUDED} limit ${MOST_COUNTED})) found
         group by 1, 2) counted
       window alike as (partition by exclusion)) ranked
     where rank <= ${SHOWN} order by rank`,
    valuesOf(selection),
  );
  const totalOf = (wanted: string | null): number => rows.find(({ exclusion }) => exclusion === wanted)?.total ?? 0;
  const included = rows.filter(({ exclusion }) => exclusion === null);
  const leftOut = { inDoubt: totalOf('inDoubt'), kept: totalOf('kept'), begun: totalOf('begun') };
  return {
    count: Math.min(totalOf(null), MOST_COUNTED),
    more: totalOf(null) > MOST_COUNTED,
    leftOut,
    scopes: included.map(({ scope, count }) => ({ scope: scope as string, count })),
    scopeCount: included[0]?.scopes ?? 0,
  };
}

/** The numbers of the oldest requests after `position`. */
export async function nextSelected(
  on: Queryable,
  selection: Selection,
  position = '0',
  limit = SHOWN,
): Promise<string[]> {
  const text = `select seq from ${INCLUDED} and seq > $12 order by seq limit $13`;
  return (await queryRows<{ seq: string }>(on, text, [...valuesOf(selection), position, limit])).map(({ seq }) => seq);
}

/** Locks the requests, and gives those that still match. A queued one that is locked may be running, and is passed over. */
export async function lockSelected(
  transaction: Queryable,
  selection: Selection,
  seqs: string[],
): Promise<{ requests: PendingRequest[]; busy: number }> {
  const skipping = selection.filter.status === 'queued' ? 'skip locked' : '';
  const locked = await queryRows<{ seq: string }>(
    transaction,
    `select seq from onceward.pending where seq = any($1::bigint[]) order by seq for update ${skipping}`,
    [seqs],
  );
  const ours = locked.map(({ seq }) => seq);
  const others = 'select from onceward.pending where seq = any($1::bigint[]) and seq <> all($2::bigint[])';
  // These are statements of their own, so that they see what was committed while the locks were waited for.
  const [requests, busy] = await Promise.all([
    selectPending(
      transaction,
      `select ${PENDING_COLUMNS} from onceward.pending_now_2 p
       where seq = any(array(select seq from ${INCLUDED} and seq = any($12::bigint[]))) order by seq`,
      [...valuesOf(selection), ours],
    ),
    queryRows(transaction, others, [seqs, ours]),
  ]);
  return { requests, busy: busy.length };
}

/** Requests that stood aside take their places in the order of their arrival. Several sweepers might not keep to that. */
export async function rejoinInOrder(transaction: Queryable, seqs: string[]): Promise<void> {
  await queryRows(
    transaction,
    `with placed as materialized (select seq, nextval('onceward.arrival') as place from unnest($1::bigint[]) as seq)
     update onceward.pending p set place = placed.place from placed
     where p.seq = placed.seq and p.seq = any($1::bigint[]) and p.place is null`,
    [seqs],
  );
}

export interface Progress extends Pick<BulkAccount, 'done' | 'finished'>, Record<'changed' | 'busy', number> {
  plan: string;
  position: string;
}

/** Makes the action's row if it is new, and locks it. */
export async function lockProgress(transaction: Queryable, app: string, id: string, plan: string): Promise<Progress> {
  const text = `insert into onceward.bulk_actions as old (app, id, plan) values ($1, $2, $3)
    on conflict (app, id) do update set plan = old.plan returning plan, position, done, changed, busy, finished`;
  return (await queryRows<Progress>(transaction, text, [app, id, plan]))[0] as Progress;
}

export async function saveProgress(transaction: Queryable, app: string, id: string, progress: Progress): Promise<void> {
  const { position, done, changed, busy, finished } = progress;
  const text = `update onceward.bulk_actions set (position, done, changed, busy, finished) = ($3, $4, $5, $6, $7)
    where app = $1 and id = $2`;
  await queryRows(transaction, text, [app, id, position, done, changed, busy, finished]);
}

export interface CauseRow {
  reason: ParkReason;
  command: string;
  total: number;
  cause: string;
  count: number;
  oldest: string;
}

export function readCauses(on: Queryable, app: string): Promise<CauseRow[]> {
  return queryRows(
    on,
    `select * from (
       select *, dense_rank() over (order by total desc, command, reason) as place from (
         select *, sum(count) over (partition by reason, command)::int as total,
           row_number() over (partition by reason, command order by count desc, oldest) as rank
         from (
           select reason, command, ${CAUSE} as cause, count(*)::int, min(seq) as oldest from onceward.pending p
           where app = $1 and status = 'parked' and if_lost is null and reason <> 'in_doubt' and ${keptOf('p')} is null
           group by 1, 2, 3) causes) ranked) placed
     where rank <= ${CAUSES_SHOWN} and place <= ${MOST_GROUPS} order by place, rank`,
    [app],
  );
}
