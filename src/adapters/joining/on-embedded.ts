import type { QueryConfig, QueryResult } from 'pg';
import { within } from '../../flow/deadline.js';
import { SetupError } from '../../request/errors.js';
import type { Driver, DriverConnection } from '../postgres/driver.js';
import { controlsTransaction, statementHeads } from '../postgres/statements.js';
import type { ClientBackend } from './stand-in-client.js';

const SESSION_WAIT_MS = 10_000;

/** Runs a joined client's statements on PGlite outside any handler. It keeps the one session only for a transaction. */
export class OnEmbedded implements ClientBackend {
  transactionStatus: 'I' | 'T' = 'I';
  private held: DriverConnection | undefined;

  constructor(private readonly driver: Driver) {}

  track<Value>(work: () => Promise<Value>): Promise<Value> {
    return work();
  }

  /** With pg, this would be an uncaught exception. */
  onCallbackThrow(error: unknown): void {
    throw error;
  }

  async query(config: QueryConfig): Promise<QueryResult> {
    this.held ??= await this.checkout();
    const controls = statementHeads(config.text).filter(controlsTransaction);
    if (controls.length > 0) this.transactionStatus = 'T';
    try {
      const result = await this.held.query(config);
      if (/^(commit|end|rollback|abort)$/.test(controls.at(-1)?.[0] ?? '')) this.transactionStatus = 'I';
      return result;
    } finally {
      if (this.transactionStatus === 'I') await this.end();
    }
  }

  async end(): Promise<void> {
    if (this.transactionStatus === 'T') this.held?.destroy();
    else this.held?.release();
    this.held = undefined;
    this.transactionStatus = 'I';
  }

  private checkout(): Promise<DriverConnection> {
    const connection = this.driver.checkout();
    return within(SESSION_WAIT_MS, 'Getting a connection', connection).catch(() => {
      void connection.then((late) => late.release());
      throw new SetupError(
        "PGlite has one session, and a transaction has kept it. Inside a transaction, use that transaction's own client.",
      );
    });
  }
}
