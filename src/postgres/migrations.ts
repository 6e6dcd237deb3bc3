import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type MigrationMeta, readMigrationFiles } from 'drizzle-orm/migrator';
import { SetupError } from '../request/errors.js';
import type { Queryable } from './driver.js';
import folder from './migrations-folder.cjs';
import type { Postgres } from './postgres.js';
import { select } from './select.js';

const MIGRATION_TIMEOUT_MS = 3_600_000;
// "onceward" in ASCII.
const MIGRATION_LOCK = '8029464472961577572';

interface Migration {
  version: number;
  name: string;
  /** The oldest code that can still run once this is applied. Code is numbered by the last migration it ships. */
  oldestCode: number;
  sql: string;
}

async function shipped(): Promise<Migration[]> {
  const names = (await readdir(folder)).filter((name) => name.endsWith('.sql')).sort();
  return Promise.all(
    names.map(async (name) => {
      const sql = await readFile(join(folder, name), 'utf8');
      const oldestCode = Number(/^-- oldest-code: (\d+)/.exec(sql)?.[1]);
      return { version: Number.parseInt(name, 10), name, oldestCode, sql };
    }),
  );
}

/** The schema's version, or 0. Refuses a schema that this code must not touch. */
async function appliedVersion(on: Queryable, codeVersion: number): Promise<number> {
  const [journal] = await select(
    on,
    `select from pg_tables where (schemaname, tablename) = ('onceward', 'migrations')`,
  );
  if (!journal) return 0;
  const [{ version, oldestCode } = { version: 0, oldestCode: 0 }] = await select<Omit<Migration, 'name' | 'sql'>>(
    on,
    'select max(version) as version, max(oldest_code) as "oldestCode" from onceward.migrations',
  );
  if (oldestCode <= codeVersion) return version;
  throw new SetupError(
    `The database has Onceward's schema ${version}, which needs code for schema ${oldestCode} or later. ` +
      `This release was made for schema ${codeVersion}. Upgrade the onceward package.`,
  );
}

/** Checks that this code can run on the database, and returns the database's own id. */
export async function checkSchema(on: Queryable): Promise<string> {
  const codeVersion = (await shipped()).length;
  const version = await appliedVersion(on, codeVersion);
  if (version < codeVersion) {
    const found = version === 0 ? 'has no Onceward schema' : `has Onceward's schema ${version}, not ${codeVersion}`;
    throw new SetupError(`The database ${found}. Run "onceward migrate APP", or call once.migrate().`);
  }
  const [installation] = await select<{ id: string }>(on, 'select id from onceward.installation');
  return String(installation?.id);
}

/** Applies our migrations and then the app's, in one transaction and one process at a time. */
export async function migrate(postgres: Postgres, appFolder: URL | string | undefined): Promise<void> {
  const own = await shipped();
  const apps = appFolder === undefined ? [] : readAppMigrations(appFolder);
  await postgres.transaction({ timeoutMs: MIGRATION_TIMEOUT_MS }, async (session) => {
    await select(session, 'select pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
    await session.confirm();
    const version = await appliedVersion(session, own.length);
    if (version === 0) {
      await session.query({
        text: `create schema if not exists onceward;
          create table onceward.migrations (
            version integer primary key, name text not null, oldest_code integer not null,
            applied_at timestamptz not null default now())`,
      });
    }
    for (const { version: next, name, oldestCode, sql } of own.slice(version)) {
      await session.query({ text: sql });
      await select(session, 'insert into onceward.migrations values ($1, $2, $3)', [next, name, oldestCode]);
    }
    if (apps.length > 0) await applyAppMigrations(session, apps);
  });
}

/** How many of the app's own migrations have yet to run. */
export async function countUnapplied(on: Queryable, appFolder: URL | string | undefined): Promise<number> {
  const migrations = appFolder === undefined ? [] : readAppMigrations(appFolder);
  if (migrations.length === 0) return 0;
  const [journal] = await select(on, `select where to_regclass('drizzle.__drizzle_migrations') is not null`);
  const applied = journal ? await readAppJournal(on) : new Set();
  return migrations.filter(({ folderMillis }) => !applied.has(folderMillis)).length;
}

async function readAppJournal(on: Queryable): Promise<Set<number>> {
  const journal = await select<{ at: string }>(on, 'select created_at as at from drizzle.__drizzle_migrations');
  return new Set(journal.map(({ at }) => Number(at)));
}

function readAppMigrations(location: URL | string): MigrationMeta[] {
  const migrationsFolder = typeof location === 'string' ? location : fileURLToPath(location);
  try {
    return readMigrationFiles({ migrationsFolder });
  } catch (cause) {
    const remedy = 'Point "migrations" at the output folder of drizzle-kit generate.';
    throw new SetupError(`The app's migrations in ${migrationsFolder} cannot be read. ${remedy}`, { cause });
  }
}

/**
 * Keeps drizzle's journal, so drizzle-kit agrees on what has run. drizzle's own migrator looks at the newest
 * entry alone, and would skip an app's migrations in a database that it shares with a younger app.
 */
async function applyAppMigrations(on: Queryable, migrations: MigrationMeta[]): Promise<void> {
  await on.query({
    text: `create schema if not exists drizzle;
      create table if not exists drizzle.__drizzle_migrations (id serial primary key, hash text not null, created_at bigint)`,
  });
  const applied = await readAppJournal(on);
  for (const { sql, hash, folderMillis } of migrations) {
    if (applied.has(folderMillis)) continue;
    for (const text of sql) await on.query({ text });
    await select(on, 'insert into drizzle.__drizzle_migrations (hash, created_at) values ($1, $2)', [
      hash,
      folderMillis,
    ]);
  }
}
