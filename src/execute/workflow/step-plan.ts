import type { Attributes } from '@opentelemetry/api';
import type { Queryable } from '../../adapters/postgres/driver.js';
import { retryInterrupted } from '../../adapters/postgres/retry.js';
import type { App } from '../../define/app.js';
import type { Schema } from '../../define/definition.js';
import { isRejection } from '../../define/outcomes.js';
import type { WorkflowCommand } from '../../define/workflow.js';
import type { Clock } from '../../flow/clock.js';
import type { ConnectionLimit } from '../../flow/connection-limit.js';
import type { Identity } from '../../request/identity.js';
import type { NewRequest, PendingRequest } from '../../request/stored.js';
import type { Contribution } from '../../settle/change.js';
import { rejectionText } from '../../settle/rules.js';
import type { LineTransaction, Settler } from '../../settle/settler.js';
import { type Pause, SPAN_ATTRIBUTES } from '../../telemetry/tracing.js';
import type { ChildRequest } from '../child-request.js';
import type { TransactionContexts } from '../context.js';
import type { RunningCode } from '../running-code.js';
import type { NoTurn, TurnSource } from '../turn.js';
import type { Journal } from './journal.js';
import type { ClearedCall } from './state.js';
import type { Step } from './step.js';
import type { StepStore } from './step-store.js';
import { inAscii, writeStepsOrFail } from './steps-sql.js';

export interface WorkflowDependencies {
  app: App;
  leaseMs: number;
  /** Whether other processes may share the database. */
  hasRivals: boolean;
  clock: Clock;
  settler: Settler;
  runningCode: RunningCode;
  contexts: TransactionContexts;
  store: StepStore;
  turns: TurnSource;
  /** Limits how many connections the user's code holds at once. */
  connections: ConnectionLimit;
  /** Records children that their parent waits for. A reused or expired id throws a rejection. */
  recordChildren(
    transaction: Queryable,
    parent: PendingRequest,
    step: string,
    children: ChildRequest[],
  ): Promise<RecordedChildren>;
  /** Stores the value of a call that answered after its attempt had ended. It never throws. */
  recordLateAnswer(request: Identity, step: string, outcome: string): Promise<void>;
  /** Tells callers who follow the request that its record has changed. */
  announce(request: Identity): void;
}

export interface RecordedChildren {
  created: NewRequest[];
  /** Whether any existed already and has yet to end. */
  joinedUnfinished: boolean;
}

/** What a step is given of the attempt that it is part of. */
export interface StepEnvironment {
  readonly deps: WorkflowDependencies;
  readonly request: PendingRequest;
  readonly command: WorkflowCommand;
  readonly journal: Journal;
  /** Where finished children are read from. */
  readonly database: Queryable;
  /** Aborts with the attempt. */
  readonly signal: AbortSignal;
  /** The value of `performance.now()` just before the journal's steps were read. */
  readonly stepsReadAt: number;
  /** Whether the workflow's handler has returned or thrown. */
  readonly handlerEnded: boolean;
  /** Gives a step's own code a controller that aborts at its timeout, or with the attempt. */
  timed<Value>(timeoutMs: number, work: (own: AbortController) => Promise<Value>): Promise<Value>;
  /** Runs work during which the handler must not start another step. */
  exclusively<Value>(work: () => Promise<Value>): Promise<Value>;
}

/** One step that a handler has asked for. Each kind of step is a function that makes such a plan. */
export interface StepPlan {
  kind: Step['kind'];
  /** Performs a step that is not done, and gives the JSON text of its outcome once that is committed. */
  perform(step: Step): Promise<string>;
  /** Turns the outcome into what the handler gets, on the first run and on every replay. Default: `JSON.parse`. */
  read?(outcome: string, step: string): unknown;
  /** The schema of a call's value. */
  valueSchema?: Schema | undefined;
}

/** Ends the attempt at a step, in a way that the handler never hears of: no `catch` or `finally` of its own runs. */
export class LeftAtStep extends Error {}

/** Ends the attempt at a call that has to wait for a turn. */
export class WaitsForTurn extends LeftAtStep implements Pause {
  override readonly name = 'WaitsForTurn';
  readonly [SPAN_ATTRIBUTES]: Attributes;

  constructor(
    readonly refusal: NoTurn,
    readonly cleared: ClearedCall | undefined,
  ) {
    super(refusal.message);
    this[SPAN_ATTRIBUTES] = refusal[SPAN_ATTRIBUTES];
  }
}

/** Runs one of the step's transactions. A rejection from `work` rolls it back, and becomes the step's own. */
export async function commitStep(
  { deps, request, command, journal }: StepEnvironment,
  step: Step,
  work: (transaction: LineTransaction) => Promise<Contribution>,
): Promise<void> {
  try {
    const commit = (): Promise<void> => deps.settler.underClaim(request, command.timeoutMs, work);
    await deps.connections.hold(command.name, commit, { scope: request.scope });
  } catch (thrown) {
    throw isRejection(thrown) ? journal.reject(step, rejectionText(thrown, deps.app.limits)) : thrown;
  }
}

/** Records the step in one of its own transactions, which cannot commit if the claim has ended. */
export function sendStep(
  { deps, request, journal }: StepEnvironment,
  { session, utf8 }: LineTransaction,
  step: Step,
): void {
  const write = { claim: request, steps: journal.entries(step) };
  session.send(writeStepsOrFail(utf8 ? write : inAscii(write), deps.leaseMs));
}

/** Commits a step that has no writes of its own, in a batch with those of other workflows. */
export async function writeStep({ deps, request, journal, signal }: StepEnvironment, step: Step): Promise<void> {
  await retryInterrupted(deps.leaseMs, signal, () =>
    deps.store.write({ claim: request, steps: journal.entries(step) }),
  );
  journal.written(step);
}
