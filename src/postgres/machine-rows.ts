import { getTableColumns, is, SQL, sql } from 'drizzle-orm';
import type { PgColumn, PgTable } from 'drizzle-orm/pg-core';
import type { Transaction } from '../app/database.js';
import type { EntityId, Machine, Row } from '../app/machine.js';
import { groupBy } from '../flow/lists.js';
import { LOCK_NOT_AVAILABLE, sqlState } from './faults.js';
import type { Session } from './session.js';
import type { UserAccess } from './user-access.js';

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

const comma = sql`, `;

/** Reads and writes many of the user's rows with one statement. Values pass through their columns' own mapping. */
export class MachineRows {
  constructor(
    private readonly access: UserAccess,
    private readonly session: Session,
    private readonly tx: Transaction,
  ) {}

  /** Locks the rows that it can get quickly, so that one long transaction does not hold up the batch. */
  async lock(machine: Machine, addresses: RowAddress[]): Promise<FoundRow[]> {
    const found: FoundRow[] = await this.read(machine, addresses, sql`for no key update skip locked`);
    const missing = addresses.filter((_, index) => !found[index]);
    if (missing.length === 0) return found;
    // Waiting once joins the row's queue; with skipping alone, a row in constant use would never be ours.
    const rest: FoundRow[] = await this.tx
      .transaction(() => this.read(machine, missing, sql`for no key update`))
      .catch(async (error: unknown) => {
        if (sqlState(error) !== LOCK_NOT_AVAILABLE) throw error;
        return (await this.read(machine, missing, sql``)).map((row) => row && 'busy');
      });
    return found.map((row) => row ?? rest.shift());
  }

  update(machine: Machine, updates: RowUpdate[]): void {
    const { table, keys, columns } = machine;
    const address = keys.scope === undefined ? [keys.id] : [keys.id, keys.scope];
    const all = getTableColumns(table) as Record<string, PgColumn>;
    const refreshed = Object.entries(all).filter(([, column]) => column.onUpdateFn);
    for (const group of groupBy(updates, ({ values }) => Object.keys(values).join()).values()) {
      const records = group.map(({ row, values }) => {
        const record: Row = { ...values };
        for (const [key, column] of refreshed) if (!(key in values)) record[key] = column.onUpdateFn?.();
        for (const key of address) record[key] = row[key];
        return record;
      });
      const assignments = Object.entries(records[0] as Row)
        .filter(([key]) => all[key] && !address.includes(key))
        .map(([key, value]) => {
          const name = this.nameOf(all[key] as PgColumn);
          return sql`${name} = ${is(value, SQL) ? value : sql`given.${name}`}`;
        });
      // The list of ids repeats the join. The planner takes it for a short one, and so does not read the whole table.
      this.send(sql`
        with given as (select * from ${this.recordset(table, records)}), written as (
          update ${table} set ${sql.join(assignments, comma)} from given
          where ${this.matchesGiven(machine)} and ${columns.id} = any(array(select ${this.nameOf(columns.id)} from given))
          returning 1)
        select onceward.expect_rows(count(*), ${records.length}) from written`);
    }
  }

  insert(table: PgTable, rows: Row[]): void {
    const all = Object.entries(getTableColumns(table) as Record<string, PgColumn>);
    const records = rows.map((row) => {
      const record: Row = {};
      for (const [key, column] of all) {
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
      const names = all.filter(([key]) => key in group[0]).map(([, column]) => this.nameOf(column));
      const list = sql.join(names, comma);
      const plain = names.length > 0 && !group.some((record) => Object.values(record).some(isSql));
      if (plain) this.send(sql`insert into ${table} (${list}) select ${list} from ${this.recordset(table, group)}`);
      else this.send(this.tx.insert(table).values(group).getSQL());
    }
  }

  private async read(machine: Machine, addresses: RowAddress[], locking: SQL): Promise<(StoredRow | undefined)[]> {
    const { table, keys } = machine;
    const all = Object.entries(getTableColumns(table) as Record<string, PgColumn>);
    const wanted = addresses.map(({ id, scope }) => ({ [keys.id]: id, ...(keys.scope && { [keys.scope]: scope }) }));
    const list = all.map(([, column], index) => sql`${column} as ${sql.identifier(`c${index}`)}`);
    // Postgres does the matching, since only it knows which spellings of an id are equal.
    const { rows } = await this.tx.execute<Row>(sql`
      select given.ordinality::int as position, found.* from ${this.recordset(table, wanted)} with ordinality given
      cross join lateral (
        select concat(tableoid, ctid) as location, ${sql.join(list, comma)}
        from ${table} where ${this.matchesGiven(machine)} limit 1 ${locking}) found`);
    const found: (StoredRow | undefined)[] = addresses.map(() => undefined);
    for (const cells of rows) {
      const row: Row = {};
      for (const [index, [key, column]] of all.entries()) {
        const cell = cells[`c${index}`];
        row[key] = cell === null ? null : column.mapFromDriverValue(cell);
      }
      found[Number(cells.position) - 1] = { location: String(cells.location), row };
    }
    return found;
  }

  private matchesGiven({ columns: { id, scope } }: Machine): SQL {
    const matches = (column: PgColumn): SQL => sql`${column} = given.${this.nameOf(column)}`;
    return scope ? sql`${matches(id)} and ${matches(scope)}` : matches(id);
  }

  private recordset(table: PgTable, records: Row[]): SQL {
    const all = getTableColumns(table) as Record<string, PgColumn>;
    const fields = Object.keys(records[0] ?? {}).flatMap((key) => {
      const column = all[key];
      if (!column) return [];
      const isJson = /^jsonb?$/.test(column.getSQLType());
      return { key, column, isJson, name: this.access.casing.getColumnCasing(column) };
    });
    const encoded = records.map((record) => {
      const object: Row = {};
      for (const { key, column, isJson, name } of fields) {
        const value = record[key];
        if (value !== null && !isSql(value)) object[name] = asJson(column.mapToDriverValue(value), isJson);
      }
      return object;
    });
    return sql`json_populate_recordset(null::${table}, ${JSON.stringify(encoded)})`;
  }

  private nameOf(column: PgColumn): SQL {
    return sql`${sql.identifier(this.access.casing.getColumnCasing(column))}`;
  }

  private send(query: SQL): void {
    const { sql: text, params } = this.access.dialect.sqlToQuery(query);
    this.session.send({ text, values: params });
  }
}

export function isSql(value: unknown): boolean {
  return typeof value === 'object' && is(value, SQL);
}

/** The JSON that Postgres reads as the same value that pg would have sent. */
function asJson(value: unknown, isJsonColumn: boolean): unknown {
  if (typeof value === 'string') return isJsonColumn ? JSON.parse(value) : value.toWellFormed();
  // As JSON, NaN and Infinity would turn into null.
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) return String(value);
  return value instanceof Uint8Array ? `\\x${Buffer.from(value).toString('hex')}` : value;
}
