import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import { backlogCount } from './waiting-counts-sql.js';

const THIS_BUCKET = `date_bin('10 s', now(), 'epoch')`;

/** The first worker to ask in each 10 s does the counting. */
export async function sampleBacklog(on: Queryable, app: string): Promise<void> {
  await queryRows(
    on,
    `insert into onceward.counters
     select $1::text, ${THIS_BUCKET}, 'backlog', ${backlogCount('$1')}
     where not exists (select from onceward.counters where app = $1 and at = ${THIS_BUCKET} and name = 'backlog')
     on conflict do nothing`,
    [app],
  );
}

export async function addCounts(on: Queryable, app: string, counts: Map<string, number>): Promise<void> {
  await queryRows(
    on,
    `insert into onceward.counters as old
     select $1, ${THIS_BUCKET}, name, count from unnest($2::text[], $3::bigint[]) as added (name, count) order by name
     on conflict (app, at, name) do update set count = old.count + excluded.count`,
    [app, [...counts.keys()], [...counts.values()]],
  );
}

export function readCounts(
  on: Queryable,
  app: string,
  since: Date,
  stepMs: number,
): Promise<{ at: number; name: string; count: number }[]> {
  return queryRows(
    on,
    `select ${asMs(`date_bin($3::int * interval '1 ms', at, 'epoch')`)} as at, name,
       (case name when 'backlog' then max(count) else sum(count) end)::float8 as count
     from onceward.counters where app = $1 and at >= $2 group by 1, 2`,
    [app, since, stepMs],
  );
}
