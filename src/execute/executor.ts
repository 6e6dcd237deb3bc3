import type { TransactionOptions } from '../adapters/postgres/postgres.js';
import type { Command } from '../define/definition.js';
import type { PendingRequest } from '../request/stored.js';
import type { Change, Contribution } from '../settle/change.js';
import type { LineTransaction } from '../settle/settler.js';
import type { Turn } from './turn.js';

/** A request that is to be run now, with its command. */
export interface Task<Kind extends Command = Command> {
  readonly request: PendingRequest;
  readonly command: Kind;
  /** For a handler with a throttle, unless it got none. */
  readonly turn?: Turn | undefined;
}

/** Runs requests inside the transaction that will store their outcomes. */
export interface TransactionExecutor {
  /** The limits of a transaction that is opened for this command. */
  options(command: Command): TransactionOptions;
  /** Divides tasks into groups that must not share a transaction. The tasks of one line stay together. */
  separate?(tasks: Task[]): Task[][];
  /**
   * Gives what each request adds to the transaction. The tasks of one line come in their order, and a task that is
   * left out of the answer stays as it is. A throw rolls all of them back.
   */
  run(transaction: LineTransaction, tasks: readonly Task[]): Promise<Contribution[]>;
}

/** Runs a claimed request that commits step by step. */
export interface StepExecutor {
  /**
   * `leaseLost` aborts once the claim has ended. It gives no change for a request that it has stored as waiting,
   * and throws only for a fault that is not the request's own.
   */
  run(task: Task, leaseLost: AbortSignal): Promise<Change | undefined>;
}

export interface Executors {
  handler: TransactionExecutor;
  shared: TransactionExecutor;
  transition: TransactionExecutor;
  steps: StepExecutor;
}

/** A claim whose lease is being renewed. */
export interface HeldLease {
  /** Aborts with `LeaseLost` if someone else has the request, or may have. */
  readonly signal: AbortSignal;
  /** Stops the renewals. */
  end(): void;
}
