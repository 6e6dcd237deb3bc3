import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { Child, type ChildOptions } from './child.js';
import { type Folder, quickestParent, temporaryFolder } from './leftovers.js';
import { programPath, UNPRIVILEGED } from './programs.js';
import { Server } from './server.js';

export interface PostgresOptions {
  /** Turns `fsync` on. Without it, commits still survive `crash`, but not a power cut. */
  durable?: boolean;
  settings?: Record<string, string | number>;
}

function childOptions(folder: Folder): ChildOptions {
  // On SIGQUIT Postgres ends its backends too and writes no checkpoint, so the next start recovers from the log.
  return { ...UNPRIVILEGED, cwd: folder.path, env: { LC_ALL: 'C' }, killSignal: 'SIGQUIT' };
}

export class Postgres extends Server {
  protected readonly readyLine = /ready to accept connections/;
  protected readonly stopSignal = 'SIGINT';
  readonly #options: PostgresOptions;

  private constructor(folder: Folder, options: PostgresOptions) {
    super(folder);
    this.#options = options;
  }

  static async start(options: PostgresOptions = {}): Promise<Postgres> {
    const program = programPath('postgres', 'initdb');
    const folder = temporaryFolder('postgres', UNPRIVILEGED, options.durable ? undefined : quickestParent());
    const args = ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
    const initdb = new Child(program, args, childOptions(folder));
    if ((await initdb.exited({ timeoutMs: 60_000 })) !== 0) {
      await folder.remove();
      throw new Error(initdb.describe());
    }
    return new Postgres(folder, options).open();
  }

  get url(): string {
    return `postgres://postgres@127.0.0.1:${this.port}/postgres`;
  }

  protected spawn(): Child {
    const settings = {
      port: this.port,
      listen_addresses: '127.0.0.1',
      unix_socket_directories: '',
      max_connections: 300,
      fsync: this.#options.durable ? 'on' : 'off',
      ...this.#options.settings,
    };
    const args = Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    return new Child(programPath('postgres', 'postgres'), ['-D', 'data', ...args], childOptions(this.folder));
  }
}

/** A small pool that outlives restarts of its server. */
export function openPool(url: string, max = 4, more: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ connectionString: url, max, ssl: false, connectionTimeoutMillis: 10_000, ...more });
  return pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
}

/** One for each server, kept from test to test, since a new connection costs Postgres more than most statements do. */
const administrators = new Map<string, pg.Pool>();

function administratorOf(serverUrl: string): pg.Pool {
  const pool = administrators.get(serverUrl) ?? openPool(serverUrl, 4, { allowExitOnIdle: true });
  administrators.set(serverUrl, pool);
  return pool;
}

export async function createDatabase(serverUrl: string): Promise<{ url: string; drop(): Promise<void> }> {
  const name = `test_${randomUUID().replaceAll('-', '')}`;
  const pool = administratorOf(serverUrl);
  // Since Postgres 15 the default writes the whole template to the log, which takes twice as long.
  const { rows } = await pool.query('show server_version_num');
  await pool.query(`create database ${name} ${rows[0].server_version_num >= 150_000 ? 'strategy file_copy' : ''}`);
  return {
    url: new URL(name, serverUrl).href,
    drop: async () => void (await pool.query(`drop database ${name} with (force)`)),
  };
}
