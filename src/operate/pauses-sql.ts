import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows, withinBatchBytes } from '../adapters/postgres/sql.js';
import type { Page, PageOptions, Signature } from '../define/admin.js';
import type { Pause, PauseLogEntry, PauseTarget } from '../define/pauses.js';
import { ANY_COMMAND, ANY_SCOPE } from '../schedule/pauses-sql.js';
import { signatureValues } from './history-sql.js';
import { type PageRow, paged } from './paged.js';

type Row<Item> = Omit<Item, 'at'> & { at: number };

const PAUSE_COLUMNS = `nullif(command, '') as command, nullif(scope, chr(10)) as scope, ${asMs('paused_at')} as at,
  actor, note`;

function keyOf(app: string, { command = ANY_COMMAND, scope = ANY_SCOPE }: PauseTarget): string[] {
  return [app, command, scope];
}

/** Changes to one app's pauses go one at a time, so that each answer and the order of the log are true. */
export async function lockPauses(transaction: Queryable, app: string): Promise<void> {
  await queryRows(transaction, `select pg_advisory_xact_lock(hashtext('onceward.pauses'), hashtext($1))`, [app]);
}

/** Gives `false` if the pause was there already. */
export async function insertPause(on: Queryable, app: string, target: PauseTarget, by: Signature): Promise<boolean> {
  const text = `insert into onceward.pauses (app, command, scope, actor, note) values ($1, $2, $3, $4, $5)
    on conflict do nothing returning 1`;
  return (await queryRows(on, text, [...keyOf(app, target), ...signatureValues(by)])).length > 0;
}

/** Gives `false` if there was no such pause. */
export async function deletePause(on: Queryable, app: string, target: PauseTarget): Promise<boolean> {
  const text = 'delete from onceward.pauses where (app, command, scope) = ($1, $2, $3) returning 1';
  return (await queryRows(on, text, keyOf(app, target))).length > 0;
}

export async function logChange(
  on: Queryable,
  app: string,
  event: PauseLogEntry['event'],
  { command, scope }: PauseTarget,
  by: Signature,
): Promise<void> {
  const text =
    'insert into onceward.pause_log (app, event, command, scope, actor, note) values ($1, $2, $3, $4, $5, $6)';
  await queryRows(on, text, [app, event, command, scope, ...signatureValues(by)]);
}

/** The target's own pause, and the wider ones that hold all of its requests. */
export function readCovering(on: Queryable, app: string, target: PauseTarget): Promise<Pause[]> {
  return readPauses(on, app, target, COVERS);
}

/** Up to 100 pauses that hold some of the target's requests, but not all. */
export function readOverlapping(on: Queryable, app: string, target: PauseTarget): Promise<Pause[]> {
  const overlaps = `($2 = '' or command in ($2, '')) and ($3 = chr(10) or scope in ($3, chr(10)))`;
  return readPauses(on, app, target, `${overlaps} and not (${COVERS})`);
}

const COVERS = `command in ($2, '') and scope in ($3, chr(10))`;

async function readPauses(on: Queryable, app: string, target: PauseTarget, condition: string): Promise<Pause[]> {
  const text = `select ${PAUSE_COLUMNS} from onceward.pauses where app = $1 and ${condition} order by id limit 100`;
  const rows = await queryRows<Row<Pause>>(on, text, keyOf(app, target));
  return rows.map((row) => ({ ...row, at: new Date(row.at) }));
}

export function listPauses(on: Queryable, app: string, page: PageOptions): Promise<Page<Pause>> {
  return listNewest(on, app, 'pauses', PAUSE_COLUMNS, page);
}

export function listPauseLog(on: Queryable, app: string, page: PageOptions): Promise<Page<PauseLogEntry>> {
  return listNewest(on, app, 'pause_log', `event, command, scope, ${asMs('at')} as at, actor, note`, page);
}

async function listNewest<Item extends Pause>(
  on: Queryable,
  app: string,
  table: string,
  columns: string,
  page: PageOptions,
): Promise<Page<Item>> {
  const text = `select id, ${columns}, ${withinBatchBytes('coalesce(octet_length(note), 0)')} as fits from (
    select * from onceward.${table} where app = $1 and ($2::bigint is null or id < $2) order by id desc limit $3) newest`;
  const { items, next } = await paged<PageRow & { id: string; at: number }>(
    page,
    ({ id }) => id,
    ({ before, limit }) => queryRows(on, text, [app, before, limit]),
  );
  return { items: items.map(({ id, fits, ...row }) => ({ ...row, at: new Date(row.at) }) as Item), next };
}

/** Whether a worker has had the command within the last day. It may run other code than this process does. */
export async function anyWorkerHas(on: Queryable, app: string, command: string): Promise<boolean> {
  const text = 'select from onceward.workers where app = $1 and $2 = any(commands) limit 1';
  return (await queryRows(on, text, [app, command])).length > 0;
}

/** Names the open transactions that have read the pauses. Each holds a lock on that table until it ends. */
export async function readersOfPauses(on: Queryable): Promise<string[]> {
  const rows = await queryRows<{ name: string }>(
    on,
    `select virtualtransaction as name from pg_locks
     where relation = 'onceward.pauses'::regclass and pid <> pg_backend_pid()
       and database = (select oid from pg_database where datname = current_database())`,
    [],
  );
  return rows.map(({ name }) => name);
}
