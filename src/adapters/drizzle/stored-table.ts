import { is, SQL, sql } from 'drizzle-orm';
import { distributionOf } from '../postgres/citus.js';
import type { Queryable } from '../postgres/driver.js';
import { prepareValue } from '../postgres/prepare-value.js';
import { queryRows } from '../postgres/sql.js';
import type { Field, TableLayout } from './table-layout.js';

// A migration may change a column's type under a running worker.
const FRESH_MS = 10_000;
// Postgres keeps these escapes in a `json` value, but refuses them in JSON that it has to take apart.
const UNREADABLE_ESCAPE = /\\u(0000|d[89a-f])/i;

// A domain has the output function of its base type.
const DESCRIBE = `
  select c.reltype::regtype::text as "rowType",
    c.relkind <> 'v' and has_table_privilege(c.oid, 'select') as "hasLocations",
    coalesce(a.attname::text, asked.name) as name,
    case when t.typoutput in ('json_out'::regproc, 'jsonb_out'::regproc) then 'json'
      when t.typoutput = 'byteaout'::regproc then 'bytes' when t.oid is null then 'missing' else 'other' end as kind
  from pg_class c cross join unnest($2::text[]) with ordinality as asked (name, position)
  left join pg_attribute a on a.attrelid = c.oid and a.attname = asked.name::name
  left join pg_type t on t.oid = a.atttypid
  where c.oid = $1::regclass order by asked.position`;

interface Described {
  rowType: string;
  hasLocations: boolean;
  name: string;
  kind: 'json' | 'bytes' | 'other' | 'missing';
}

const known = new WeakMap<TableLayout, StoredTable>();

/** One of the user's tables as Postgres has it, which may differ from what drizzle was told. */
export class StoredTable {
  /** Whether `ctid` can be read. A view has none, a grant on single columns leaves it out, and it repeats across shards. */
  readonly hasLocations: boolean;
  private readonly readAt = performance.now();
  private readonly emptyRow: SQL;
  private readonly columns = new Map<Field, { label: string; kind: Described['kind'] }>();

  static async of(layout: TableLayout, on: Queryable): Promise<StoredTable> {
    const kept = known.get(layout);
    if (kept && performance.now() - kept.readAt < FRESH_MS) return kept;
    const names = [...layout.fields.values()].map(({ name }) => name);
    const described = await queryRows<Described>(on, DESCRIBE, [layout.quoted, names]);
    const table = new StoredTable(layout, described, (await distributionOf(on, layout.quoted)) !== undefined);
    known.set(layout, table);
    return table;
  }

  private constructor(
    readonly layout: TableLayout,
    described: Described[],
    /** Whether Citus keeps it. Its rows can then be locked only one at a time. */
    readonly distributed: boolean,
  ) {
    const { rowType, hasLocations } = described[0] as Described;
    this.hasLocations = hasLocations && !distributed;
    // With a null in place of this row of nulls, Postgres would check the domains of the columns that are left out.
    this.emptyRow = sql.raw(`row((null::${rowType}).*)::${rowType}`);
    for (const [index, field] of [...layout.fields.values()].entries()) {
      const { name, kind } = described[index] as Described;
      this.columns.set(field, { label: JSON.stringify(name), kind });
    }
  }

  /**
   * SQL for many records as rows of the table, in one parameter. Each value arrives as drizzle and pg would have sent
   * it. If one cannot, there is no such SQL, and the records need drizzle's own statements.
   */
  recordset(fields: Field[], records: Record<string, unknown>[]): SQL | undefined {
    const objects: string[] = [];
    for (const record of records) {
      let members = '';
      for (const field of fields) {
        const { label, kind } = this.columns.get(field) ?? { kind: 'missing' };
        const json = kind === 'missing' ? undefined : toJson(field, kind, record[field.key]);
        if (json === undefined) return undefined;
        members += `${members && ','}${label}:${json}`;
      }
      objects.push(`{${members}}`);
    }
    return sql`json_populate_recordset(${this.emptyRow}, ${`[${objects.join()}]`})`;
  }
}

/** Whether drizzle would write the value into the statement, as it does with `sql` and with a column. */
export function isSql(value: unknown): boolean {
  return typeof value === 'object' && (is(value, SQL) || typeof (value as SQL | null)?.getSQL === 'function');
}

function toJson({ column }: Field, kind: Described['kind'], value: unknown): string | undefined {
  if (value === null) return 'null';
  if (isSql(value)) return undefined;
  const mapped = column.mapToDriverValue(value);
  if (isSql(mapped)) return undefined;
  const sent = prepareValue(mapped);
  if (sent === null) return 'null';
  if (typeof sent !== 'string') return kind === 'bytes' ? `"\\\\x${sent.toString('hex')}"` : undefined;
  if (kind !== 'json') return JSON.stringify(sent.toWellFormed());
  return UNREADABLE_ESCAPE.test(sent) || !isJsonOtherThanNull(sent) ? undefined : sent;
}

/** A recordset would turn JSON's null into SQL's, and text that is not JSON would break the records around it. */
function isJsonOtherThanNull(text: string): boolean {
  try {
    return JSON.parse(text) !== null;
  } catch {
    return false;
  }
}
