import { SetupError } from '../request/errors.js';
import type { Stored } from '../request/json.js';
import type { RunContext, TransactionContext } from './command.js';
import type { RetryPolicy, Throttle } from './definition.js';
import { type Command, type CommonOptions, commonParts, type Parsed, type Schema } from './definition.js';
import type { NoSignals, SignalSchemas } from './signals.js';
import { checkSignals } from './signals.js';
import type { WaitingSteps } from './waits.js';

export interface SendContext<Request> {
  /** The request as it was recorded at the first try, whatever the handler passes now. */
  request: Request;
  /** A UUID that is the same for every try of this step, and for no other step. */
  idempotencyKey: string;
  /** Whether an earlier try may have reached the provider. */
  resend: boolean;
  /** The present, on the database's clock. */
  now: Date;
  signal: AbortSignal;
}

export interface ReconcileContext<Request> extends Omit<SendContext<Request>, 'resend'> {
  firstSentAt: Date;
}

/** What the provider says became of a call. */
export type Finding<Value> = { kind: 'done'; value: Value } | { kind: 'absent' } | { kind: 'unsure' };

export interface CallOptions<Request, Value> {
  request: Request;
  /** How long `send` or `reconcile` may take. Default: the workflow's `timeoutMs`. */
  timeoutMs?: number;
  /**
   * Makes the call. Return every definite answer, even a decline. Throw `notSent` if nothing reached the provider; any
   * other throw leaves the call in doubt.
   */
  send(context: SendContext<Stored<Request>>): Value | Promise<Value>;
  /**
   * How long after the first try the provider honours the idempotency key, so that a call in doubt may be sent again.
   * With `Infinity` it is always sent again, and so happens at least once.
   */
  resendWithinMs?: number;
  /** Asks the provider about a call that is in doubt. */
  reconcile?(context: ReconcileContext<Stored<Request>>): Finding<NoInfer<Value>> | Promise<Finding<NoInfer<Value>>>;
  /** How long after the start of the last try an `absent` from `reconcile` may be believed, and the call sent again. */
  absentAfterMs?: number;
  /** Tries that are counted for this call alone, and use none of the workflow's attempts. What is left out is the workflow's. */
  retry?: Partial<RetryPolicy>;
  /** What follows the last try of a call that certainly was never sent: the request parks, or the step throws the rejection `NOT_SENT`. */
  whenExhausted?: 'park' | 'reject';
  /** The shape of the call's value. `resolve` refuses a value that does not fit it. */
  value?: Schema;
  /** A limit that all workers share. Each `send` and each `reconcile` takes a turn of it. */
  throttle?: Throttle | undefined;
}

/** A finished step is replayed from its record, by name. Steps run one at a time. */
export interface Steps<Signals extends SignalSchemas = NoSignals> extends WaitingSteps<Signals> {
  /** Commits `work`'s writes together with its result. */
  transaction<Value>(
    name: string,
    work: (context: TransactionContext) => Value | Promise<Value>,
  ): Promise<Stored<Value>>;
  /** Calls the outside world, with no transaction open. The intent to call is committed before anything is sent. */
  call<Request, Value>(name: string, options: CallOptions<Request, Value>): Promise<Stored<Value>>;
  /** Sets the `progress` of the request's record, which callers can read and follow. */
  progress(name: string, value: unknown): Promise<void>;
}

export type WorkflowContext<Input, Signals extends SignalSchemas = NoSignals> = RunContext<Input> & {
  step: Steps<Signals>;
};

export interface WorkflowOptions<
  Name extends string,
  Input extends Schema,
  Result,
  Signals extends SignalSchemas = NoSignals,
> extends CommonOptions<Name, Input> {
  /** The signals that `step.waitFor` can wait for: a schema for the value of each, by name. */
  signals?: Signals;
  /** Whether the entity's later requests wait for this one while it waits (`hold`, the default), or pass it (`skip`). */
  whenWaiting?: 'hold' | 'skip';
  /** Requests with the same entity, within a scope, run one at a time and in order. */
  entity?(input: Parsed<Input>): string | null | undefined;
  /** How many requests of this workflow run at once in each worker. Default 1,000. */
  concurrency?: number;
  /** A limit that all workers share. Its first run takes a turn, and with a `concurrency`, so does each later one. */
  throttle?: Throttle | undefined;
  /** Runs from the top on every attempt. Keep effects, and anything that can change, inside steps. */
  handle(context: WorkflowContext<Parsed<Input>, Signals>): Result | Promise<Result>;
}

export interface WorkflowCommand<
  Name extends string = string,
  Input extends Schema = Schema,
  Result = unknown,
  Signals extends SignalSchemas = NoSignals,
> extends Command<Name, Input, Result> {
  readonly kind: 'workflow';
  readonly signals: Signals;
  readonly whenWaiting: 'hold' | 'skip';
  handle(context: WorkflowContext<unknown>): unknown;
}

/** A command that calls the outside world. Its `timeoutMs` limits each step, and the time between two steps. */
export function defineWorkflow<
  const Name extends string,
  Input extends Schema,
  Result,
  Signals extends SignalSchemas = NoSignals,
>(options: WorkflowOptions<Name, Input, Result, Signals>): WorkflowCommand<Name, Input, Stored<Result>, Signals> {
  const { entity, handle, concurrency = 1000, whenWaiting = 'hold' } = options;
  const common = commonParts({ ...options, concurrency }, 'hold');
  if (whenWaiting !== 'hold' && whenWaiting !== 'skip')
    throw new SetupError(`whenWaiting of ${common.name} must be hold or skip.`);
  const signals = checkSignals(common.name, options.signals ?? ({} as Signals));
  return { ...common, kind: 'workflow', signals, whenWaiting, entity, handle };
}
