import { SetupError } from '../../request/errors.js';
import type { Queryable } from './driver.js';
import { queryRows } from './sql.js';

/** SQL that gives the nodes this transaction's limit on waits for locks. Citus passes on only a SET LOCAL in a block. */
export const SHARE_LOCK_TIMEOUT = `do $share$ begin
    if current_setting('lock_timeout') <> '0' then
      execute format('set local lock_timeout = %L', current_setting('lock_timeout'));
    end if;
  end $share$;`;

export async function hasCitus(on: Queryable): Promise<boolean> {
  return (await queryRows(on, `select from pg_extension where extname = 'citus'`)).length > 0;
}

/** How Citus keeps a table. `column` is null for one that is not spread by a column, such as a reference table. */
export async function distributionOf(on: Queryable, table: string): Promise<{ column: string | null } | undefined> {
  if (!(await hasCitus(on))) return undefined;
  const [found] = await queryRows<{ column: string | null }>(
    on,
    `select column_to_column_name(logicalrelid, partkey) as column from pg_dist_partition
     where logicalrelid = to_regclass($1)`,
    [table],
  );
  return found;
}

/** Throws unless this is the coordinator of a Citus cluster that has a node for shards. */
export async function checkCluster(on: Queryable): Promise<void> {
  if (!(await hasCitus(on))) {
    throw new SetupError('Distributing needs Citus, and this database lacks it. Run "create extension citus" first.');
  }
  const [cluster] = await queryRows<{ coordinator: boolean; nodes: number }>(
    on,
    `select citus_is_coordinator() as coordinator, count(*)::int as nodes from pg_dist_node
     where groupid <> 0 and isactive and shouldhaveshards`,
  );
  if (!cluster?.nodes) throw new SetupError('This Citus cluster has no nodes. Add them with citus_add_node first.');
  if (!cluster.coordinator) throw new SetupError('This is a node of a Citus cluster. Use its coordinator.');
}
