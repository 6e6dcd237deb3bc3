import type { QueryConfig, QueryResult } from 'pg';

/** Anything that runs a statement: a session, the pool, or a caller's own client. */
export interface Queryable {
  query(config: QueryConfig): Promise<QueryResult>;
}

/** One connection, checked out. Queries run in the order of the calls; callers need not wait between them. */
export interface DriverConnection extends Queryable {
  /** What a handler's `client` offers besides `query`. */
  readonly client: object;
  /** Set once the connection is gone. */
  readonly lost: unknown;
  /** True if the server's last answer said that no transaction is open. Not every driver can tell. */
  readonly outsideTransaction?: boolean;
  /** Set if the pool's owner prepares each new connection. `role` is the role that it then had, as an SQL literal. */
  readonly setup?: { role: string } | undefined;
  /** Set once a statement has failed only because it was prepared by name. The work can be done again. */
  readonly lostStatements?: boolean;
  onLost?: (error: unknown) => void;
  /** With `replace`, the pool closes the connection instead of lending it again. */
  release(replace?: boolean): void;
  /** Ends the connection at once, which fails its queries and rolls its transaction back. */
  destroy(): void;
}

export interface Driver {
  /** Whether it is PGlite, which has one session and no timeouts of its own. */
  readonly embedded: boolean;
  readonly size: number;
  /** The pg pool under it, if it has one. */
  readonly pool?: object;
  checkout(): Promise<DriverConnection>;
  close(): Promise<void>;
}
