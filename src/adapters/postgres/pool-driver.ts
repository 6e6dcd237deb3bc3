import pg, { type Pool, type PoolClient, type QueryConfig, type QueryResult } from 'pg';
import type { Driver, DriverConnection } from './driver.js';
import type { StatementNames } from './prepared.js';
import { queryRows } from './sql.js';

export const CONNECT_TIMEOUT_MS = 5000;

const ignore = (): void => undefined;

export function openPool(url: string, size: number, pipeline = true, names?: StatementNames): Driver {
  const pool = new pg.Pool({
    connectionString: url,
    max: size,
    pipeline,
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    fallback_application_name: 'onceward',
  });
  // The pool drops an idle connection that fails. Without a listener it would end the process too.
  pool.on('error', ignore);
  return { ...borrowPool(pool, names), close: () => pool.end() };
}

/** Under this key a joined pool gives the pool that it was made from. */
export const PLAIN_POOL = Symbol.for('onceward.plainPool');

export function plainPool(pool: Pool): Pool {
  return (pool as { [PLAIN_POOL]?: Pool })[PLAIN_POOL] ?? pool;
}

export const { escapeIdentifier, escapeLiteral } = pg;

/** Uses the caller's pool, and leaves closing it to them. */
export function borrowPool(given: Pool, names?: StatementNames): Driver {
  const pool = plainPool(given);
  pool.on('error', ignore);
  return {
    embedded: false,
    size: pool.options.max,
    pool,
    // The pool stops listening for a client's errors when it lends it. Our listener is attached in the callback,
    // since an error in the same packet would end the process before a promise had resolved.
    async checkout() {
      const connection = await new Promise<PoolConnection>((resolve, reject) => {
        pool.connect((error, client) => (client ? resolve(new PoolConnection(client, names)) : reject(error)));
      });
      if (preparesConnections(pool)) await connection.readSetup();
      return connection;
    },
    close: async () => void pool.off('error', ignore),
  };
}

function preparesConnections(pool: Pool): boolean {
  const { onConnect, verify } = pool.options;
  return Boolean(onConnect ?? verify) || pool.listenerCount('connect') + pool.listenerCount('acquire') > 0;
}

const setups = new WeakMap<PoolClient, DriverConnection['setup']>();
/** The generation of names under which each connection has prepared its statements. */
const generations = new WeakMap<PoolClient, number>();

class PoolConnection implements DriverConnection {
  setup: DriverConnection['setup'];
  lost: unknown;
  lostStatements = false;
  onLost?: (error: unknown) => void;
  private released = false;
  private previous: Promise<unknown> = Promise.resolve();
  private readonly onError = (error: unknown): void => {
    this.lost ??= error;
    this.onLost?.(error);
  };

  constructor(
    readonly client: PoolClient,
    private readonly names: StatementNames | undefined,
  ) {
    client.on('error', this.onError);
  }

  /** A pool of the user's may come from a release of pg that cannot tell. */
  get outsideTransaction(): boolean {
    return this.client.getTransactionStatus?.() === 'I';
  }

  async readSetup(): Promise<void> {
    try {
      const text = `select quote_literal(current_setting('role')) as role`;
      this.setup = setups.get(this.client) ?? (await queryRows<{ role: string }>(this, text))[0];
      setups.set(this.client, this.setup);
    } catch (error) {
      this.release(true);
      throw error;
    }
  }

  query(config: QueryConfig): Promise<QueryResult> {
    const { names } = this;
    const name = this.isOutdated ? undefined : names?.nameOf(config);
    if (!names || !name) return this.send(config);
    generations.set(this.client, names.generation);
    return this.send({ ...config, name }).catch((error: unknown) => {
      this.lostStatements ||= names.explains(error);
      throw error;
    });
  }

  private get isOutdated(): boolean {
    const { names } = this;
    return names !== undefined && (generations.get(this.client) ?? names.generation) < names.generation;
  }

  private send(config: QueryConfig): Promise<QueryResult> {
    if (!this.client.pipeline) {
      const result = this.previous.then(() => this.client.query(config));
      this.previous = result.catch(ignore);
      return result;
    }
    // Statements that are sent in one tick then share one system call.
    const { stream } = this.client.connection;
    if (stream.writableCorked === 0) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    return this.client.query(config);
  }

  release(replace = false): void {
    if (this.released) return;
    this.released = true;
    const ends = Boolean(this.lost) || replace || this.isOutdated;
    if (!ends) this.client.off('error', this.onError);
    this.client.release(ends);
  }

  destroy(): void {
    if (this.released) return;
    this.lost ??= new Error('The connection was closed because Postgres did not answer in time.');
    // `end` would wait for pipelined queries that may never be answered.
    this.client.connection.stream.destroy();
    this.release();
  }
}
