import type { ClientBase } from 'pg';
import { SetupError } from '../request/errors.js';
import type { Stored } from '../request/json.js';
import type { Resolution, ResolveOptions } from './admin.js';
import type { Transaction } from './database.js';
import {
  type Command,
  type CommonOptions,
  commonParts,
  type InputOf,
  type Parsed,
  type Schema,
  type Throttle,
} from './definition.js';
import type { SendSignal } from './signals.js';
import type { Emit } from './sinks.js';
import type { ChildOptions } from './waits.js';

/** What your code is given when it runs inside one of Onceward's transactions. */
export interface TransactionContext {
  tx: Transaction;
  /** The connection under `tx`, for plain SQL. */
  client: ClientBase;
  emit: Emit;
  /** The present, on the database's clock. */
  now: Date;
  /** Sends a signal to a workflow, which commits with this transaction. The scope is this request's own by default. */
  sendSignal: SendSignal;
  /** Submits a child request that commits with this transaction. By default, its id derives from the parent's id and `name`. */
  submit<Child extends Command>(
    name: string,
    command: Child,
    input: InputOf<Child>,
    options?: ChildOptions,
  ): Promise<{ requestId: string }>;
  /**
   * Says what became of a call, as `admin.resolve` does, but commits with this transaction. The scope is this request's
   * own by default.
   */
  resolve(requestId: string, options: ResolveOptions): Promise<Resolution>;
}

export interface RunContext<Input> {
  input: Input;
  requestId: string;
  scope: string;
  /** The number of this try, starting at 1. */
  attempt: number;
  /** The time on the database's clock. In a workflow's body it is the time at which the workflow first began, on every replay. */
  now: Date;
  /** The time of the tick, if a schedule made this request. */
  scheduledFor?: Date | undefined;
  /** Aborts when this try can no longer commit. */
  signal: AbortSignal;
}

export type HandlerContext<Input> = RunContext<Input> & TransactionContext;

export interface CommandOptions<Name extends string, Input extends Schema, Result> extends CommonOptions<Name, Input> {
  /** Requests with the same entity, within a scope, run one at a time and in order. */
  entity?(input: Parsed<Input>): string | null | undefined;
  /** How many requests of this command run at once in each worker. */
  concurrency?: number;
  /** A limit that all workers share. Each run takes a turn of it, a retry too. */
  throttle?: Throttle | undefined;
  /**
   * Lets waiting requests run one after another in one transaction, each in a savepoint. It is for short handlers that
   * only run SQL. Their locks last until all of them commit, and they share Postgres' `now()`.
   */
  shareTransaction?: boolean;
  handle(context: HandlerContext<Parsed<Input>>): Result | Promise<Result>;
}

export interface HandlerCommand<Name extends string = string, Input extends Schema = Schema, Result = unknown>
  extends Command<Name, Input, Result> {
  readonly kind: 'handler';
  handle(context: HandlerContext<unknown>): unknown;
}

/** A command that runs any SQL, in one transaction with its result. */
export function defineCommand<const Name extends string, Input extends Schema, Result>(
  options: CommandOptions<Name, Input, Result>,
): HandlerCommand<Name, Input, Stored<Result>> {
  const { name, entity, handle, throttle, shareTransaction = false } = options;
  const common = commonParts(options, 'skip');
  if (typeof shareTransaction !== 'boolean') throw new SetupError(`shareTransaction of ${name} must be true or false.`);
  if (shareTransaction && throttle)
    throw new SetupError(`${name} has a throttle, which starts requests one by one, so it cannot share a transaction.`);
  return { ...common, kind: 'handler', entity, handle, shareTransaction };
}
