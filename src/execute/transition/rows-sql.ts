import { and, eq, type SQL, sql } from 'drizzle-orm';
import type { StoredTable } from '../../adapters/drizzle/stored-table.js';
import type { Field, TableLayout } from '../../adapters/drizzle/table-layout.js';
import { SHARE_LOCK_TIMEOUT } from '../../adapters/postgres/citus.js';
import type { Transaction } from '../../define/database.js';
import { EXACT_OUTPUT } from '../../define/exact-output.js';
import type { Row } from '../../define/machine.js';

// The names of our own relations and columns have a space, so that they hide none of the user's.
export const GIVEN = '"onceward given"';

interface Reading {
  stored: StoredTable;
  address: Field[];
  wanted: Row[];
  /** SQL for what to select. */
  columns: string;
  locking: string;
}

interface Read {
  /** Each has the `position` of its address, counted from 1. */
  rows: Row[];
  /** The value of `EXACT_OUTPUT`. */
  former: unknown;
}

export async function readTogether(
  tx: Transaction,
  { stored, address, wanted, columns, locking }: Reading,
): Promise<Read> {
  const { layout } = stored;
  // Postgres does the matching, since only it knows which spellings of an id are equal.
  const probe = `select ${columns} from ${layout.quoted} where ${matchesGiven(layout, address)} limit 1 ${locking}`;
  const recordset = stored.recordset(address, wanted);
  const given = recordset
    ? sql`select row_number() over () as position, ${sql.raw(asGiven(address))} from ${recordset}`
    : givenOneByOne(layout, address, wanted);
  const { rows } = await tx.execute<Row>(sql`
    select ${sql.raw(`${GIVEN}.position::int, ${EXACT_OUTPUT} as former`)}, found.*
    from (${given}) ${sql.raw(`${GIVEN} cross join lateral (${probe})`)} found`);
  return { rows, former: rows[0]?.former };
}

/** Citus locks rows only in a statement that names one value of the distribution column. All are sent at once. */
export async function readOneByOne(
  tx: Transaction,
  { stored, address, wanted, columns, locking }: Reading,
): Promise<Read> {
  const select = sql.raw(`select ${columns} from ${stored.layout.quoted}`);
  const [, output, ...results] = await Promise.all([
    tx.execute(sql.raw(`set local citus.propagate_set_commands = 'local'; ${SHARE_LOCK_TIMEOUT}`)),
    tx.execute<Row>(sql.raw(`select ${EXACT_OUTPUT} as former`)),
    ...wanted.map((record) =>
      tx.execute<Row>(sql`${select} where ${isRow(address, record)} limit 1 ${sql.raw(locking)}`),
    ),
  ]);
  const rows = results.flatMap((result, index) => result.rows.map((row) => ({ ...row, position: index + 1 })));
  return { rows, former: output.rows[0]?.former };
}

export function isRow(address: Field[], record: Row): SQL | undefined {
  return and(...address.map(({ key, column }) => eq(column, record[key])));
}

export function givenColumn(index: number): string {
  return `"onceward ${index}"`;
}

export function asGiven(fields: Field[]): string {
  return fields.map(({ quoted }, index) => `${quoted} as ${givenColumn(index)}`).join();
}

/** The address must come first among the given columns. */
export function matchesGiven(layout: TableLayout, address: Field[]): string {
  return address.map(({ quoted }, index) => `${layout.quoted}.${quoted} = ${givenColumn(index)}`).join(' and ');
}

/** For ids that a recordset cannot carry, such as those whose column maps them to `sql`. Drizzle's `eq` finds each. */
function givenOneByOne(layout: TableLayout, address: Field[], wanted: Row[]): SQL {
  const selects = wanted.map((record, index) => {
    return sql`${sql.raw(`select ${index + 1} as position, ${asGiven(address)} from ${layout.quoted}`)} where ${isRow(address, record)}`;
  });
  return sql.join(selects, sql` union all `);
}
