import type { Debit } from './workload.js';

export interface Servers {
  databaseUrl: string;
  redisUrl: string;
}

export interface Running {
  /** Resolves when the system has acknowledged the debit. */
  submit(debit: Debit): Promise<unknown>;
  /** Finishes what is still queued, so that a late duplicate would reach the ledger before the check. */
  close(): Promise<void>;
}

/** The default export of each file in contestants/. It resolves once its worker is ready. */
export type Contestant = (servers: Servers) => Promise<Running>;
