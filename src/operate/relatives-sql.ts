import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Children, Relative, Shortlist } from '../define/admin.js';
import { finishedAmong } from '../results/distributed-sql.js';
import type { PageRow } from './paged.js';

const MAX_LISTED = 100;

/** SQL for the links `c` that meet `condition`, each with the request `r` that its column `end` names. */
const linksTo = (end: string, condition: string): string => `onceward.children c
  left join lateral (select * from onceward.pending where seq = c.${end} limit 1) p on true
  left join ${finishedAmong(`select ${end} from onceward.children where ${condition}`)} f on f.seq = c.${end}
  cross join lateral (
    select coalesce(p.scope, f.scope), coalesce(p.request_id, f.request_id), coalesce(p.command, f.command),
      coalesce(p.status, f.status), p.reason) as r (scope, request_id, command, status, reason)
  where c.${condition}`;

const LINK = `c.step, c.awaited, not c.created as joined, coalesce(r.status, 'expired') as status, r.reason`;

const LINKED = `
  select c.request_id as "requestId", c.scope, c.command, ${LINK}, c.child_seq, c.position
  from ${linksTo('child_seq', 'parent_seq = $1')}`;
const ORDER = `array_position('{parked,running,queued,rejected,cancelled,succeeded,expired}', status), child_seq, position`;
const hasChildren = (seq: string): string =>
  `exists (select from (select parent_seq from onceward.children) own where parent_seq = ${seq} offset 0)`;
const CHILD = `"requestId", scope, command, step, awaited, joined, status, reason, ${hasChildren('child_seq')} as "hasChildren"`;

const CHILDREN = `
  with linked as materialized (${LINKED})
  select ${CHILD},
    (select json_object_agg(status, count)::text from (select status, count(*) from linked group by 1) each) as counts
  from (select * from linked order by ${ORDER} limit ${MAX_LISTED}) first order by ${ORDER}`;

const PAGE_OF_CHILDREN = `
  select ${CHILD}, number, true as fits from (
    select *, row_number() over (order by ${ORDER}) as number from (${LINKED}) linked
    where $2::text is null or status = $2 order by number offset $3 limit $4) page order by number`;

const PARENTS = `
  select r.request_id as "requestId", r.scope, r.command, ${LINK}, true as "hasChildren", count(*) over ()::int as total
  from ${linksTo('parent_seq', 'child_seq = $1')} and r.status is not null
  order by c.created desc, c.parent_seq desc limit ${MAX_LISTED}`;

export async function readChildren(on: Queryable, seq: string): Promise<Children> {
  const rows = await queryRows<Relative & { counts: string }>(on, CHILDREN, [seq]);
  const counts: Children['counts'] = JSON.parse(rows[0]?.counts ?? '{}');
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return { items: rows.map(({ counts, ...child }) => child), total, counts };
}

export async function readParents(on: Queryable, seq: string): Promise<Shortlist<Relative>> {
  const rows = await queryRows<Relative & { total: number }>(on, PARENTS, [seq]);
  return { items: rows.map(({ total, ...parent }) => parent), total: rows[0]?.total ?? 0 };
}

/** `after` is how many to pass over. */
export function listChildren(
  on: Queryable,
  seq: string,
  { status, after, limit }: { status: string | undefined; after: string; limit: number },
): Promise<(Relative & PageRow & { number: string })[]> {
  return queryRows(on, PAGE_OF_CHILDREN, [seq, status, after, limit]);
}
