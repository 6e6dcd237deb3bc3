import type { UserDatabase } from '../adapters/drizzle/user-database.js';
import { checkCluster, distributionOf, hasCitus } from '../adapters/postgres/citus.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import type { Distribution } from '../adapters/postgres/migrator.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import { isTransition } from '../define/kinds.js';
import { rowsOf } from '../define/transition.js';
import { findOlderWorker } from '../execute/older-workers-sql.js';
import { SetupError } from '../request/errors.js';

const SPREAD_BY = { 'onceward.keys': 'request_id', 'onceward.finished': 'seq' };
// The last migration of the first release that can use distributed tables.
const OLDEST_CODE = 5;

export async function isDistributed(on: Queryable): Promise<boolean> {
  return (await distributionOf(on, 'onceward.keys')) !== undefined;
}

async function check(transaction: Queryable): Promise<void> {
  await checkCluster(transaction);
  const older = await findOlderWorker(transaction, undefined);
  if (!older) return;
  throw new SetupError(
    `The worker ${older} runs a release that cannot use distributed tables. Upgrade every process first.`,
  );
}

async function apply(transaction: Queryable): Promise<void> {
  if (await isDistributed(transaction)) return;
  // This waits for every transaction that may have begun with the plain functions. Requests take the tables in this order.
  await transaction.query({ text: 'lock table onceward.keys, onceward.pending, onceward.finished' });
  await check(transaction);
  for (const [table, column] of Object.entries(SPREAD_BY)) {
    await queryRows(transaction, `select create_distributed_table($1, $2, colocate_with => 'none')`, [table, column]);
    await queryRows(transaction, 'select truncate_local_data_after_distributing_table($1)', [table]);
  }
  await queryRows(transaction, 'update onceward.migrations set oldest_code = $1 where version = $1', [OLDEST_CODE]);
}

/** Spreads the tables that grow over a Citus cluster. */
export const distribution: Distribution = { check, apply };

/** Throws if Citus could not lock the rows of one of the app's transitions. */
export async function checkMachines(on: Queryable, app: App, userDatabase: UserDatabase): Promise<void> {
  const transitions = [...app.commands.values()].filter(isTransition);
  if (transitions.length === 0 || !(await hasCitus(on))) return;
  for (const transition of transitions) {
    for (const [, { machine }] of rowsOf(transition)) {
      const layout = userDatabase.layoutOf(machine.table);
      const column = (await distributionOf(on, layout.quoted))?.column;
      const address = layout.pick([machine.keys.id, machine.keys.scope]);
      if (!column || address.some(({ name }) => name === column)) continue;
      throw new SetupError(
        `The transition ${transition.name} cannot run on Citus. The table of its machine ${machine.name} is ` +
          `distributed by ${column}, and Citus locks a row only if that is given. ` +
          "Make that column the machine's `id` or `scope`, or use a handler.",
      );
    }
  }
}
