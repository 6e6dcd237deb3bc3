import { EventEmitter } from 'node:events';
import type { QueryConfig, QueryResult } from 'pg';
import { escapeIdentifier, escapeLiteral } from '../postgres/pool-driver.js';
import type { QueryMethod } from '../postgres/query-forms.js';
import { queryMethod } from '../postgres/query-forms.js';

/** Where the statements of one checked-out client go. It is given one at a time. */
export interface ClientBackend {
  readonly transactionStatus: 'I' | 'T';
  /** Counts a statement as under way from the moment at which it is asked for. */
  track<Value>(work: () => Promise<Value>): Promise<Value>;
  query(config: QueryConfig): Promise<QueryResult>;
  /** Rolls back a transaction that the client has left open. */
  end(): Promise<void>;
  onCallbackThrow(error: unknown): void;
}

/** What a joined pool lends when it lends no connection of its own. It has what ORMs use of a pg client. */
export class StandInClient extends EventEmitter {
  readonly escapeIdentifier = escapeIdentifier;
  readonly escapeLiteral = escapeLiteral;
  readonly query: QueryMethod;
  private previous: Promise<unknown> = Promise.resolve();
  private released = false;

  constructor(
    private readonly backend: ClientBackend,
    types: QueryConfig['types'],
  ) {
    super();
    this.query = queryMethod(
      (config) =>
        backend.track(async () => {
          if (this.released) throw new Error('This client has been released to its pool.');
          return this.inOrder(() => backend.query(types && !config.types ? { ...config, types } : config));
        }),
      backend.onCallbackThrow,
    );
  }

  getTransactionStatus(): string {
    return this.backend.transactionStatus;
  }

  readonly release = (): void => {
    this.released = true;
    void this.inOrder(() => this.backend.end());
  };

  private inOrder<Value>(work: () => Promise<Value>): Promise<Value> {
    const result = this.previous.then(work);
    this.previous = result.catch(() => undefined);
    return result;
  }
}
