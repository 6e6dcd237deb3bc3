import { mkdir, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setImmediate as yieldToEvents } from 'node:timers/promises';
import vm from 'node:vm';
import type { PGlite, QueryOptions } from '@electric-sql/pglite';
import pg, { type QueryConfig, type QueryResult } from 'pg';
import { Semaphore } from '../../flow/semaphore.js';
import { SetupError } from '../../request/errors.js';
import type { Driver, DriverConnection } from './driver.js';
import { lockFolder } from './folder-lock.js';
import { openEmbeddedDrivers } from './open-embedded.js';
import { prepareValue } from './prepare-value.js';

// The version of Postgres inside the PGlite that we depend on. A release that raises it must convert the folders that users have.
const POSTGRES_MAJOR = '19';

/** PGlite, in memory or in `dataDir`. It speaks as pg does, so handlers behave alike on both. */
export async function openEmbedded(dataDir: string | undefined): Promise<Driver> {
  checkJestFlag();
  const { PGlite } = await import('@electric-sql/pglite');
  if (dataDir !== undefined) await prepareFolder(dataDir);
  const unlock = dataDir === undefined ? undefined : await lockFolder(dataDir);
  const database = await PGlite.create(dataDir && join(dataDir, 'postgres')).catch(async (error: unknown) => {
    await unlock?.();
    throw error;
  });
  const options = textOptions(database);
  const session = new Semaphore(1);
  const driver: Driver = {
    embedded: true,
    size: 1,
    checkout: async () => new EmbeddedConnection(database, options, await session.take()),
    close: async () => {
      openEmbeddedDrivers().delete(driver);
      await session.hold(() => database.close());
      await unlock?.();
    },
  };
  openEmbeddedDrivers().add(driver);
  return driver;
}

// Jest gives this name to each module in its sandbox. A process that a test starts inherits only the variable.
declare const jest: unknown;

/**
 * PGlite loads Node's modules with `import()`, which Jest allows only under a flag. Without it, PGlite leaves a
 * rejection unhandled and the process ends, so the failure cannot be caught afterwards.
 */
function checkJestFlag(): void {
  if (typeof jest === 'undefined' || !process.env.JEST_WORKER_ID || 'SourceTextModule' in vm) return;
  throw new SetupError('PGlite cannot load under Jest without a flag. Set NODE_OPTIONS=--experimental-vm-modules.');
}

/** PGlite would abort on another version's files, and name no cause. */
async function prepareFolder(dataDir: string): Promise<void> {
  await mkdir(dataDir, { recursive: true });
  const found = (await readFile(join(dataDir, 'postgres/PG_VERSION'), 'utf8').catch(() => POSTGRES_MAJOR)).trim();
  if (found === POSTGRES_MAJOR) return;
  throw new SetupError(
    `${resolve(dataDir)} was written by Postgres ${found}, and this release embeds ${POSTGRES_MAJOR}. ` +
      'Open it with the release that wrote it, or set ONCEWARD_DATA_DIR to another folder.',
  );
}

class EmbeddedConnection implements DriverConnection {
  readonly client = {};
  lost: unknown;
  private released = false;
  private previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly database: PGlite,
    private readonly options: QueryOptions,
    private readonly giveBack: () => void,
  ) {}

  query(config: QueryConfig): Promise<QueryResult> {
    if (this.released) return Promise.reject(this.lost ?? new Error('The session has ended.'));
    const result = this.previous.then(() => run(this.database, this.options, config));
    this.previous = result.catch(() => undefined);
    return result;
  }

  release(): void {
    if (this.released) return;
    this.released = true;
    void this.previous.then(this.giveBack);
  }

  destroy(): void {
    this.query({ text: 'rollback' }).catch(() => undefined);
    this.lost ??= new Error('The session was ended because it took too long.');
    this.release();
  }
}

/** Has PGlite leave every value as text. It knows hundreds of types, so this is made once and not for each query. */
function textOptions({ parsers, serializers }: PGlite): QueryOptions {
  const asText = (known: object): Record<number, <Value>(value: Value) => Value> =>
    Object.fromEntries(Object.keys(known).map((type) => [type, (value) => value]));
  return { rowMode: 'array', parsers: asText(parsers), serializers: asText(serializers) };
}

async function run(
  database: PGlite,
  options: QueryOptions,
  config: QueryConfig & { rowMode?: 'array' },
): Promise<QueryResult> {
  // PGlite never yields by itself, which would starve timers and sockets.
  await yieldToEvents();
  const values = config.values?.map(prepareValue).map((value) => (Buffer.isBuffer(value) ? hex(value) : value));
  const result = values?.length
    ? await database.query<unknown[]>(config.text, values, options)
    : (await database.exec(config.text, options)).at(-1);
  const { fields = [], rows = [], command = '', rowCount = null } = result ?? {};
  const parsers = fields.map(({ dataTypeID }) => (config.types ?? pg.types).getTypeParser(dataTypeID, 'text'));
  const parsed = (rows as unknown[][]).map((row) => {
    const cells = row.map((cell, index) => (cell === null ? null : parsers[index](cell)));
    return config.rowMode ? cells : Object.fromEntries(fields.map(({ name }, index) => [name, cells[index]]));
  });
  return { command, rowCount, oid: 0, fields, rows: parsed } as QueryResult;
}

function hex(bytes: Buffer): string {
  return `\\x${bytes.toString('hex')}`;
}
