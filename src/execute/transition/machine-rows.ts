import { type SQL, sql } from 'drizzle-orm';
import type { PgTable } from 'drizzle-orm/pg-core';
import { isSql, StoredTable } from '../../adapters/drizzle/stored-table.js';
import type { Field } from '../../adapters/drizzle/table-layout.js';
import type { UserDatabase } from '../../adapters/drizzle/user-database.js';
import { expectRows } from '../../adapters/postgres/functions.js';
import { reusable } from '../../adapters/postgres/prepared.js';
import type { Session } from '../../adapters/postgres/session.js';
import { queryRows } from '../../adapters/postgres/sql.js';
import type { Transaction } from '../../define/database.js';
import { restoreOutput } from '../../define/exact-output.js';
import type { EntityId, Machine, Row } from '../../define/machine.js';
import { chunks, groupBy } from '../../flow/lists.js';
import { asGiven, GIVEN, givenColumn, isRow, matchesGiven, readOneByOne, readTogether } from './rows-sql.js';

export interface RowAddress {
  id: EntityId;
  scope: string;
}

export interface StoredRow {
  /** The same for every read of one locked row. */
  location: string;
  row: Row;
}

/** `busy` is a row that another transaction has locked. */
export type FoundRow = StoredRow | 'busy' | undefined;

export interface RowUpdate {
  row: Row;
  values: Row;
}

/**
 * Who checks that an update has matched all its rows. Postgres can stop a commit that is already on its way, but needs
 * a function in Onceward's schema, which the nodes of Citus lack, and which the role that `onTransaction` takes may
 * have no right to use. With `process`, the caller must wait for `session.confirm()` before it commits.
 */
export type CountedBy = 'postgres' | 'process';

const comma = sql`, `;
const MAX_PARAMETERS = 65_535;
const WRITTEN = '"onceward written"';

/** Reads and writes many of the user's rows with one statement. Values pass through their columns' own mapping. */
export class MachineRows {
  constructor(
    private readonly userDatabase: UserDatabase,
    private readonly session: Session,
    private readonly tx: Transaction,
    private readonly countedBy: CountedBy,
  ) {}

  async update(machine: Machine, updates: RowUpdate[]): Promise<void> {
    const stored = await this.describe(machine.table);
    const { layout } = stored;
    const address = layout.pick([machine.keys.id, machine.keys.scope]);
    const refreshed = [...layout.fields.values()].filter(({ column }) => column.onUpdateFn);
    for (const group of groupBy(updates, ({ values }) => Object.keys(values).join()).values()) {
      const records = group.map(({ row, values }) => {
        const record: Row = { ...values };
        for (const { key, column } of refreshed) if (!(key in values)) record[key] = column.onUpdateFn?.();
        for (const { key } of address) record[key] = row[key];
        return record;
      });
      if (!stored.distributed && this.updateTogether(stored, address, records)) continue;
      const countedBy = stored.distributed ? 'process' : this.countedBy;
      for (const record of records) this.updateAlone(machine.table, address, record, countedBy);
    }
    if (stored.distributed) await this.session.confirm();
  }

  async insert(table: PgTable, rows: Row[]): Promise<void> {
    const stored = await this.describe(table);
    const { layout } = stored;
    // Generated columns are left out, as drizzle leaves them out, so that a row that was read can be inserted again.
    const writable = [...layout.fields.values()].filter(({ column }) => !column.generated);
    const records = rows.map((row) => {
      const record: Row = {};
      for (const { key, column } of writable) {
        const made = column.defaultFn ?? (column.default === undefined ? column.onUpdateFn : undefined);
        const value = row[key] === undefined ? made?.() : row[key];
        if (value !== undefined) record[key] = value;
      }
      return record;
    });
    // Neighbours with the same columns share a statement, so rows keep their order and absent columns their defaults.
    let run = 0;
    let shape = '';
    const runs = groupBy(records, (record) => {
      const previous = shape;
      shape = Object.keys(record).join();
      return shape === previous ? run : ++run;
    });
    for (const group of runs.values()) {
      const fields = layout.pick(Object.keys(group[0]));
      const names = fields.map(({ quoted }) => quoted);
      const recordset = fields.length > 0 ? stored.recordset(fields, group) : undefined;
      if (recordset)
        this.send(sql`${sql.raw(`insert into ${layout.quoted} (${names}) select ${names}`)} from ${recordset}`);
      else {
        // Half of the parameters are left for the `sql` values.
        for (const part of chunks(group, Math.ceil(MAX_PARAMETERS / 2 / layout.fields.size))) {
          this.send(this.tx.insert(table).values(part).getSQL());
        }
      }
    }
  }

  /** Gives `false`, and sends nothing, if one of the values cannot go in a recordset. */
  private updateTogether(stored: StoredTable, address: Field[], records: Row[]): boolean {
    const { layout } = stored;
    const first = records[0] as Row;
    const changed = layout.pick(Object.keys(first)).filter((field) => !address.includes(field));
    const given = [...address, ...changed.filter(({ key }) => !isSql(first[key]))];
    const recordset = stored.recordset(given, records);
    if (!recordset) return false;
    const assignments = changed.map((field) =>
      given.includes(field)
        ? sql.raw(`${field.quoted} = ${givenColumn(given.indexOf(field))}`)
        : sql`${sql.raw(field.quoted)} = ${first[field.key]}`,
    );
    // The list of ids repeats the join. The planner takes it for a short one, and so does not read the whole table.
    const isListed = `${layout.quoted}.${address[0]?.quoted} = any(array(select ${givenColumn(0)} from ${GIVEN}))`;
    const from = `from ${GIVEN} where ${matchesGiven(layout, address)} and ${isListed}`;
    const update = sql`
      with ${sql.raw(`${GIVEN} as (select ${asGiven(given)}`)} from ${recordset}),
      ${sql.raw(`${WRITTEN} as (update ${layout.quoted}`)} set ${sql.join(assignments, comma)} ${sql.raw(from)} returning 1)`;
    this.sendCounted(update, records.length);
    return true;
  }

  private updateAlone(table: PgTable, address: Field[], record: Row, countedBy: CountedBy): void {
    const values = { ...record };
    for (const { key } of address) delete values[key];
    const update = this.tx.update(table).set(values).where(isRow(address, record)).getSQL();
    this.sendCounted(sql`with ${sql.raw(WRITTEN)} as (${update} returning 1)`, 1, countedBy);
  }

  /** `update` is a WITH clause that defines `WRITTEN`. */
  private sendCounted(update: SQL, expected: number, countedBy = this.countedBy): void {
    const from = sql.raw(`from ${WRITTEN}`);
    if (countedBy === 'postgres') {
      this.send(sql`${update} select ${sql.raw(expectRows.name)}(count(*), ${expected}) ${from}`);
      return;
    }
    const { sql: text, params } = this.userDatabase.dialect.sqlToQuery(sql`${update} select count(*)::int ${from}`);
    const checked = queryRows<{ count: number }>(this.session, text, params).then(([row]) => {
      if (row?.count !== expected) throw new Error(`A guarded write matched ${row?.count} of ${expected} rows`);
    });
    void this.session.track(checked);
  }

  private describe(table: PgTable): Promise<StoredTable> {
    return StoredTable.of(this.userDatabase.layoutOf(table), this.session);
  }

  /** Reads the rows in the order given. `locking` is the clause that locks them, if any. */
  async read(machine: Machine, addresses: RowAddress[], locking: string): Promise<(StoredRow | undefined)[]> {
    const { table, keys } = machine;
    const stored = await this.describe(table);
    const { layout } = stored;
    const address = layout.pick([keys.id, keys.scope]);
    const fields = [...layout.fields.values()].map((field, index) => ({ ...field, alias: `c${index}` }));
    const wanted = addresses.map(({ id, scope }) => ({ [keys.id]: id, ...(keys.scope && { [keys.scope]: scope }) }));
    const list = fields.map(({ quoted, alias }) => `${layout.quoted}.${quoted} as ${alias}`);
    const location = stored.hasLocations
      ? 'concat(tableoid, ctid)'
      : `row(${address.map(({ quoted }) => quoted)})::text`;
    const reading = { stored, address, wanted, columns: `${location} as location, ${list}`, locking };
    const { rows, former } = await (stored.distributed ? readOneByOne : readTogether)(this.tx, reading);
    if (typeof former === 'string') this.send(restoreOutput(former));
    const prefix = stored.hasLocations ? '' : layout.quoted;
    const found: (StoredRow | undefined)[] = addresses.map(() => undefined);
    for (const cells of rows) {
      const row: Row = {};
      for (const { key, column, alias } of fields) {
        row[key] = cells[alias] === null ? null : column.mapFromDriverValue(cells[alias]);
      }
      found[Number(cells.position) - 1] = { location: `${prefix}${cells.location}`, row };
    }
    return found;
  }

  private send(query: SQL): void {
    const { sql: text, params } = this.userDatabase.dialect.sqlToQuery(query);
    this.session.send(reusable({ text, values: params }));
  }
}
