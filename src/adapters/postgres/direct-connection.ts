import pg, { type Client, type ClientConfig, type QueryConfig, type QueryResult } from 'pg';
import { within } from '../../flow/deadline.js';
import type { Queryable } from './driver.js';
import { CONNECT_TIMEOUT_MS } from './pool-driver.js';
import { queryRows } from './sql.js';

/** A client outside the pool, with the pool's settings. */
export function clientLike(config: ClientConfig): Client {
  // pg keeps a pool's password out of enumeration, so a spread alone would lose it.
  const { password } = config;
  const fallback = { fallback_application_name: 'onceward', keepAlive: true };
  return new pg.Client({ ...fallback, ...config, password, connectionTimeoutMillis: CONNECT_TIMEOUT_MS });
}

/** One session of Postgres, for what has to last longer than a transaction. */
export class DirectConnection implements Queryable {
  private readonly client: Client;
  private fault: unknown;

  /** `onNews` is called for each notification, and when the connection ends. */
  constructor(
    config: ClientConfig,
    private readonly deadlineMs: number,
    onNews: () => void,
  ) {
    this.client = clientLike(config).on('notification', onNews);
    this.client.on('error', (error) => {
      this.fault ??= error;
      onNews();
    });
  }

  /** Gives `false` if a pooler has answered, since the session would then not be this connection's own. */
  async open(): Promise<boolean> {
    await this.client.connect();
    const [backend] = await queryRows<{ pid: number }>(this, 'select pg_backend_pid() as pid');
    // A pooler makes up the process id that it announces, so that it can route requests to cancel.
    return backend?.pid === Reflect.get(this.client, 'processID');
  }

  async query(config: QueryConfig): Promise<QueryResult> {
    if (this.fault) throw this.fault;
    return within(this.deadlineMs, 'A statement', this.client.query(config));
  }

  async close(): Promise<void> {
    const ended = this.client.end().catch(() => undefined);
    await within(100, 'Closing', ended).catch(() => this.client.connection.stream.destroy());
  }
}
