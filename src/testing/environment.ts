import type { Driver } from '../adapters/postgres/driver.js';
import { Postgres } from '../adapters/postgres/postgres.js';
import type { ExpiringKeys } from '../adapters/redis/expiring-keys.js';
import { type App, isApp } from '../define/app.js';
import { SetupError } from '../request/errors.js';
import type { Logger } from '../request/log.js';
import type { ParkReason } from '../request/record.js';
import { bareAdapters } from '../runtime/adapters.js';
import { Connection } from '../runtime/connect.js';
import { emptyDatabase } from './empty-database.js';
import { KitTime } from './time.js';

const LEASE_MS = 15_000;
const MAX_LOG_LINES = 10_000;

export interface LogLine {
  level: 'debug' | 'info' | 'warn' | 'error';
  msg: string;
  [field: string]: unknown;
}

/** A lost claim uses an attempt only if Postgres was up for the whole lease, and the kit's has just started. */
class AlwaysUpPostgres extends Postgres {
  override async msSinceAway(): Promise<number> {
    return Number.POSITIVE_INFINITY;
  }
}

/**
 * One app on an emptied database, with the connections that stand for its processes. It reads no setting from the
 * environment.
 */
export class TestEnvironment {
  readonly app: App;
  readonly postgres: Postgres;
  readonly time: KitTime;
  readonly logs: LogLine[] = [];
  readonly processes: Connection[] = [];
  private readonly tokens = new Set<string>();
  private readonly log: Logger;
  private closed = false;

  constructor(
    app: App,
    readonly driver: Driver,
  ) {
    if (!isApp(app)) throw new SetupError('open takes the result of defineApp.');
    // Sources and sinks would reach real servers. Events are stored all the same.
    this.app = { ...app, sources: [], sinks: [] };
    this.postgres = new Postgres(driver, LEASE_MS);
    this.time = new KitTime(this.postgres);
    const at = (level: LogLine['level']) => (fields: object, msg: string) => {
      if (this.logs.push({ level, msg, ...fields }) > MAX_LOG_LINES) this.logs.shift();
      if (level === 'error') this.warnIfParked(fields);
    };
    this.log = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
  }

  empty(): Promise<void> {
    return emptyDatabase(this.postgres, this.log);
  }

  connect(driver: Driver = this.driver): Connection {
    const { tokens, log } = this;
    // Tokens outlive a process, as they do in Redis.
    const tokenStore: ExpiringKeys = {
      add: async ({ key }) => tokens.add(key) && 'added',
      has: async ({ key }) => tokens.has(key),
      delete: async ({ key }) => tokens.delete(key),
    };
    const adapters = bareAdapters(new AlwaysUpPostgres(driver, LEASE_MS), log);
    const { clock, callersClock } = this.time;
    const connection = new Connection(this.app, {
      ...adapters,
      clock,
      callersClock,
      ticksByHand: true,
      tokenStore,
      close: async () => undefined,
    });
    this.processes.push(connection);
    return connection;
  }

  /**
   * Throws if the app is closed, or if the call comes from inside a handler's transaction, which it would otherwise
   * wait for without end.
   */
  checkUsable(): void {
    if (this.closed) throw new SetupError('This test app is closed. A kit runs only the app that it opened last.');
    for (const connection of this.processes) connection.refuseReentry();
  }

  /**
   * Warns when a request parks, since a fault such as a missing table would otherwise show only as a null result. A
   * call in doubt gives no warning, because crash tests cause those on purpose.
   */
  private warnIfParked({ command, reason, error }: { command?: string; reason?: ParkReason; error?: string }): void {
    if (reason && reason !== 'in_doubt') process.emitWarning(`A request of ${command} parked: ${error}`, 'Onceward');
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all(this.processes.map((connection) => connection.close()));
  }
}
