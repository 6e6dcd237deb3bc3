import type { Queryable } from '../../adapters/postgres/driver.js';
import type { Steps, WorkflowCommand } from '../../define/workflow.js';
import { withAmbient } from '../../flow/ambient.js';
import { abortWith, TimeoutError, unlessAborted } from '../../flow/deadline.js';
import { checkStepName } from '../../request/identity.js';
import type { PendingRequest } from '../../request/stored.js';
import { tickContext } from '../../request/tick-id.js';
import { traced } from '../../telemetry/tracing.js';
import { planCall } from './call-step.js';
import { planRun, planRunAll } from './children-step.js';
import type { Journal } from './journal.js';
import { planProgress } from './progress-step.js';
import { stateOf } from './state.js';
import type { StepEnvironment, StepPlan, WorkflowDependencies } from './step-plan.js';
import { LeftAtStep } from './step-plan.js';
import { planSleep, planWaitFor } from './timed-waits.js';
import { planTransaction } from './transaction-step.js';

/** What a replay that only looks has found at the step that it was to stop at. */
export class ReplayEnded extends LeftAtStep {
  override readonly name = 'ReplayEnded';

  constructor(readonly plan: StepPlan | undefined) {
    super('The replay has ended.');
  }
}

export interface AttemptStart
  extends Pick<StepEnvironment, 'deps' | 'request' | 'command' | 'journal' | 'database' | 'stepsReadAt'> {
  controller: AbortController;
  /** Makes the attempt a replay that performs no step, and ends with `ReplayEnded` at this one. */
  stopAt?: string;
}

/**
 * One run of a workflow's handler. A step's only catchable failure is a rejection. Any other aborts the attempt:
 * later steps throw and the handler's outcome is ignored, so no `catch` can act on something that is not known.
 */
export class Attempt implements StepEnvironment {
  readonly deps: WorkflowDependencies;
  readonly request: PendingRequest;
  readonly command: WorkflowCommand;
  readonly journal: Journal;
  readonly database: Queryable;
  readonly stepsReadAt: number;
  readonly signal: AbortSignal;
  handlerEnded = false;
  private readonly controller: AbortController;
  private readonly stopAt: string | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private queued = 0;
  private insideStep = false;
  private insideCall = false;
  private lastRejection: unknown;
  private idle: NodeJS.Timeout | undefined;

  constructor(start: AttemptStart) {
    this.deps = start.deps;
    this.request = start.request;
    this.command = start.command;
    this.journal = start.journal;
    this.database = start.database;
    this.stepsReadAt = start.stepsReadAt;
    this.controller = start.controller;
    this.signal = start.controller.signal;
    this.stopAt = start.stopAt;
  }

  /** The handler's result. It settles only when no step is under way any more. */
  async run(input: unknown): Promise<unknown> {
    const { requestId, scope, attempts } = this.request;
    const { signal } = this;
    const timeOut = (): void => {
      if (this.queued > 0) return;
      this.controller.abort(new TimeoutError(`The handler spent over ${this.command.timeoutMs} ms between steps.`));
    };
    this.idle = setTimeout(timeOut, this.command.timeoutMs);
    const now = new Date(stateOf(this.request).beganAt);
    const context = {
      input,
      requestId,
      scope,
      attempt: attempts + 1,
      now,
      signal,
      step: this.steps(),
      ...tickContext(requestId),
    };
    this.deps.clock.watch?.(context);
    const handle = (): unknown => withAmbient({ joins: 'workflow body' }, async () => this.command.handle(context));
    const [outcome] = await Promise.allSettled([unlessAborted(signal, handle)]);
    this.handlerEnded = true;
    while (this.queued > 0) await this.queue;
    clearTimeout(this.idle);
    this.idle = undefined;
    signal.throwIfAborted();
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  }

  timed<Value>(timeoutMs: number, work: (own: AbortController) => Promise<Value>): Promise<Value> {
    return this.deps.runningCode.timed(timeoutMs, async (own) => {
      this.signal.throwIfAborted();
      const unlink = abortWith(this.signal, own);
      this.insideStep = true;
      try {
        return await withAmbient({ joins: undefined }, () => work(own));
      } finally {
        this.insideStep = false;
        unlink();
      }
    });
  }

  async exclusively<Value>(work: () => Promise<Value>): Promise<Value> {
    // Steps that are started in this tick queue up. One that comes later is from a handler that stopped waiting.
    const closing = setImmediate(() => (this.insideCall = true));
    try {
      return await work();
    } finally {
      clearImmediate(closing);
      this.insideCall = false;
    }
  }

  private steps(): Steps {
    return {
      transaction: (name, work) => this.enqueue(name, planTransaction(this, work)),
      call: (name, options) => this.enqueue(name, planCall(this, options as never)),
      progress: (name, value) => this.enqueue(name, planProgress(this, value)),
      sleep: (name, options) => this.enqueue(name, planSleep(this, options)),
      waitFor: (name, options) => this.enqueue(name, planWaitFor(this, options)),
      run: (name, command, input, options) => this.enqueue(name, planRun(this, command, input, options)),
      runAll: (name, command, inputs, options) =>
        this.enqueue(name, planRunAll(this, command, inputs, options as never)),
    };
  }

  private enqueue(name: string, plan: StepPlan): Promise<never> {
    const nested = this.insideStep || this.insideCall;
    const rejectionBefore = this.lastRejection;
    const run = async (): Promise<unknown> => {
      try {
        if (!this.idle) throw new Error('The workflow has ended, and takes no more steps.');
        if (nested) throw new Error(`The step "${name}" was started while another was running. Await each step.`);
        this.signal.throwIfAborted();
        const outcome = await this.outcomeOf(checkStepName(name), plan, rejectionBefore);
        return await this.read(name, plan, outcome);
      } catch (error) {
        if (this.journal.isFromStep(error)) this.lastRejection = error;
        else this.controller.abort(error);
        throw error;
      } finally {
        if (--this.queued === 0) this.idle?.refresh();
      }
    };
    this.queued++;
    // A nested step would wait in the queue for the step that is waiting for it.
    const result = nested ? run() : this.queue.then(run);
    this.queue = Promise.all([this.queue, result.catch(() => undefined)]);
    // A promise that never settles is the only thing that no catch can intercept. It is collected with the attempt.
    const seen = result.catch((error: unknown) =>
      this.signal.reason instanceof LeftAtStep ? new Promise(() => undefined) : Promise.reject(error),
    );
    seen.catch(() => undefined);
    return seen as Promise<never>;
  }

  private async read(name: string, plan: StepPlan, outcome: string): Promise<unknown> {
    try {
      return plan.read ? await plan.read(outcome, name) : JSON.parse(outcome);
    } catch (thrown) {
      throw this.journal.unreadable(name, thrown);
    }
  }

  private async outcomeOf(name: string, plan: StepPlan, rejectionBefore: unknown): Promise<string> {
    const { kind } = plan;
    if (name === this.stopAt) throw new ReplayEnded(plan);
    this.journal.visit(name);
    const step = this.journal.open(name, kind);
    if (step.state === 'done') return step.outcome as string;
    if (this.stopAt !== undefined) throw new ReplayEnded(undefined);
    // This step was started together with one that has rejected since, so the handler may be about to fail.
    const undoable = kind === 'transaction' || kind === 'progress';
    if (!undoable && step.state === 'not_sent' && this.lastRejection !== rejectionBefore) throw this.lastRejection;
    return traced(kind, name, this.request, () => plan.perform(step));
  }
}
