import { SetupError } from '../../request/errors.js';
import type { Queryable } from './driver.js';
import type { SqlFunction } from './functions.js';
import { throwNamingRight } from './missing-rights.js';
import { queryRows } from './sql.js';

export interface Migration {
  version: number;
  name: string;
  /** The oldest code that can still run once this is applied. Code is numbered by the last migration that it ships. */
  oldestCode: number;
  /** False for one statement, such as CREATE INDEX CONCURRENTLY, that refuses a transaction and is safe to repeat. */
  inTransaction: boolean;
  sql: string;
}

/** All that one release needs in the database. */
export interface DatabaseSchema {
  /** They are numbered from 1, with no gaps. */
  migrations: readonly Migration[];
  functions: readonly SqlFunction[];
  /** Whether the functions are needed in their forms for Citus. */
  isDistributed?(on: Queryable): Promise<boolean>;
}

const MIGRATE = 'Run "onceward migrate APP", or call once.migrate().';

/** The last migration that was applied, or 0. It throws if this code is too old for the database. */
export async function appliedVersion(on: Queryable, { migrations }: DatabaseSchema): Promise<number> {
  const [journal] = await queryRows(
    on,
    `select from pg_tables where (schemaname, tablename) = ('onceward', 'migrations')`,
  );
  if (!journal) return 0;
  const [{ version, oldestCode } = { version: 0, oldestCode: 0 }] = await queryRows<
    Pick<Migration, 'version' | 'oldestCode'>
  >(on, 'select max(version) as version, max(oldest_code) as "oldestCode" from onceward.migrations');
  if (oldestCode <= migrations.length) return version;
  throw new SetupError(
    `The database has Onceward's schema ${version}, which needs code for schema ${oldestCode} or later. ` +
      `This release was made for schema ${migrations.length}. Upgrade the onceward package.`,
  );
}

export async function missingFunctions(on: Queryable, { functions }: DatabaseSchema): Promise<SqlFunction[]> {
  const rows = await queryRows<{ name: string }>(
    on,
    `select 'onceward.' || proname as name from pg_proc where pronamespace = 'onceward'::regnamespace`,
  );
  const installed = new Set(rows.map(({ name }) => name));
  return functions.filter(({ name }) => !installed.has(name));
}

/** Checks that this code can run on the database, and returns the database's own id. */
export function checkSchema(on: Queryable, schema: DatabaseSchema): Promise<string> {
  return readCheckedId(on, schema).catch((error: unknown) => throwNamingRight(error, 'run'));
}

async function readCheckedId(on: Queryable, schema: DatabaseSchema): Promise<string> {
  const wanted = schema.migrations.length;
  const version = await appliedVersion(on, schema);
  if (version < wanted) {
    const found = version === 0 ? 'has no Onceward schema' : `has Onceward's schema ${version}, not ${wanted}`;
    throw new SetupError(`The database ${found}. ${MIGRATE}`);
  }
  if ((await missingFunctions(on, schema)).length > 0) {
    throw new SetupError(`The database lacks the SQL functions of this release of Onceward. ${MIGRATE}`);
  }
  const [installation] = await queryRows<{ id: string }>(on, 'select id from onceward.installation');
  return String(installation?.id);
}
