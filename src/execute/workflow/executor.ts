import type { Queryable } from '../../adapters/postgres/driver.js';
import { Outage } from '../../adapters/postgres/faults.js';
import type { Postgres } from '../../adapters/postgres/postgres.js';
import type { Command, Schema } from '../../define/definition.js';
import { isRejection } from '../../define/outcomes.js';
import type { WorkflowCommand } from '../../define/workflow.js';
import { abortWith } from '../../flow/deadline.js';
import { detached } from '../../flow/frames.js';
import { describeError } from '../../request/log.js';
import type { PendingRequest } from '../../request/stored.js';
import { readInput } from '../../results/find-sql.js';
import type { Change } from '../../settle/change.js';
import { abandonment, afterThrow, park, reschedule, succeed, throttled } from '../../settle/rules.js';
import { LeaseLost } from '../../settle/settler.js';
import { traced } from '../../telemetry/tracing.js';
import type { StepExecutor, Task } from '../executor.js';
import { prepare } from '../prepare.js';
import { Stopped } from '../running-code.js';
import type { Turn } from '../turn.js';
import { NoTurn } from '../turn.js';
import { Attempt, ReplayEnded } from './attempt.js';
import { askedWaitMs, RetryCall } from './call-retry.js';
import { takesTurnToResume } from './call-step.js';
import { Journal, MustPark } from './journal.js';
import { CallInDoubt } from './outside-call.js';
import type { WorkflowState } from './state.js';
import { stateOf, stateWith } from './state.js';
import type { StoredStep } from './step.js';
import type { WorkflowDependencies } from './step-plan.js';
import { WaitsForTurn } from './step-plan.js';
import { HeldBack, Suspended } from './wait.js';

export const HELD_BACK_MS = 2000;
const REPLAY_MS = 2000;
const LEAST_TURN_WAIT_MS = 50;

/** Runs workflows under a committed claim, holding no connection between steps or during a call. */
export class WorkflowExecutor implements StepExecutor {
  constructor(
    private readonly deps: WorkflowDependencies,
    private readonly postgres: Postgres,
  ) {}

  run(task: Task, leaseLost: AbortSignal): Promise<Change | undefined> {
    return this.deps.runningCode.stoppable((controller) => {
      const unlink = abortWith(leaseLost, controller);
      return this.attempt(task as Task<WorkflowCommand>, controller).finally(unlink);
    });
  }

  private async attempt(task: Task<WorkflowCommand>, controller: AbortController): Promise<Change | undefined> {
    const { app, store } = this.deps;
    const { request, command } = task;
    const stepsReadAt = performance.now();
    const journal = new Journal(request.begun ? await store.read(request.seq) : [], request.abandons);
    const prepared = await prepare(app, task);
    if (prepared.kind === 'diverted' && !journal.abandoning) return prepared.change;
    let turn: Turn | undefined;
    try {
      if (prepared.kind === 'diverted') throw abandonment();
      const throttle = request.firstRun || takesTurnToResume(command) ? command.throttle : undefined;
      const answer = throttle && (await this.deps.turns.take(throttle, request));
      turn = answer?.kind === 'granted' ? answer.turn : undefined;
      const result = await traced('run', command.name, request, (trace) => {
        if (throttle && !turn?.start()) throw new NoTurn(throttle.name);
        const inSpan = { ...request, trace: trace ?? null };
        return new Attempt({
          deps: this.deps,
          database: this.postgres,
          request: inSpan,
          command,
          journal,
          stepsReadAt,
          controller,
        }).run(prepared.input);
      });
      journal.checkEnd();
      return succeed(request, result, app.limits);
    } catch (thrown) {
      const cause = controller.signal.aborted ? controller.signal.reason : thrown;
      if (cause instanceof Suspended) return undefined;
      const change = this.afterThrow(task, journal, cause);
      // A redrive gives a call its own tries afresh, as it does the workflow its attempts.
      return change.status === 'parked' ? { ...change, workflowState: stateWith(request, undefined) } : change;
    } finally {
      turn?.end();
    }
  }

  /** Adds what is particular to workflows to the rules that all commands share. */
  private afterThrow(task: Task, journal: Journal, thrown: unknown): Change {
    const { command } = task;
    // Only interruptions with no progress between them count as a streak.
    const request = journal.progressed ? { ...task.request, interruptions: 0 } : task.request;
    const lostToOutage = thrown instanceof LeaseLost && this.postgres.msSinceOutage < 2 * this.deps.leaseMs;
    if (thrown instanceof Stopped || lostToOutage) return reschedule(request);
    if (thrown instanceof HeldBack) return heldBack(request, thrown);
    // A workflow that has not had its first run must still count as new when it is woken.
    if (thrown instanceof NoTurn)
      return throttled(request, thrown.throttle, request.firstRun ? { workflowState: '' } : {});
    if (thrown instanceof WaitsForTurn) return waitForTurn(request, command, thrown);
    if (thrown instanceof RetryCall) {
      const { afterMs, tries, note } = thrown;
      return reschedule(request, {
        crashes: 0,
        readyInMs: afterMs,
        workflowState: stateWith(request, tries),
        ...(note && { error: note }),
      });
    }
    if (thrown instanceof MustPark) {
      return park(request, command, thrown.reason, { attempts: request.attempts + 1, error: describeError(thrown) });
    }
    if (thrown instanceof CallInDoubt && thrown.waitMs !== undefined) {
      return reschedule(request, { crashes: 0, readyInMs: thrown.waitMs });
    }
    // The handler may fail before any step can tell it that an operator has abandoned it. It ends as abandoned then.
    const ending = journal.abandoning && !isRejection(thrown) && !(thrown instanceof Outage) ? abandonment() : thrown;
    try {
      if (isRejection(ending)) journal.checkEnd(ending);
    } catch (mustPark) {
      return this.afterThrow(task, journal, mustPark);
    }
    const change = afterThrow(request, command, ending, this.deps.app.limits);
    if (change.kind === 'finish') return change;
    if (change.status === 'parked') return thrown instanceof CallInDoubt ? { ...change, reason: 'in_doubt' } : change;
    return { ...change, readyInMs: Math.max(change.readyInMs, askedWaitMs(thrown)) };
  }

  /** Finds the schema of a call's value by replaying the workflow up to that call. It performs no step. */
  async findValueSchema(
    transaction: Queryable,
    task: Task,
    steps: StoredStep[],
    call: string,
  ): Promise<Schema | undefined> {
    const request = { ...task.request, input: await readInput(transaction, task.request.seq) };
    const command = task.command as WorkflowCommand;
    const prepared = await prepare(this.deps.app, { request, command });
    if (prepared.kind === 'diverted') return undefined;
    const start = {
      deps: this.deps,
      database: transaction,
      request,
      command,
      stepsReadAt: performance.now(),
      stopAt: call,
    };
    const ending = await this.deps.runningCode.timed(REPLAY_MS, (controller) =>
      detached(() => new Attempt({ ...start, journal: new Journal(steps, 0), controller }).run(prepared.input)).catch(
        (thrown: unknown) => thrown,
      ),
    );
    return ending instanceof ReplayEnded ? ending.plan?.valueSchema : undefined;
  }
}

/** The hold is noted once, and then tried again every few seconds, using no attempt. */
function heldBack(request: PendingRequest, { message }: HeldBack): Change {
  const state = stateOf(request);
  const workflowState = JSON.stringify({ ...state, heldBack: true } satisfies WorkflowState);
  return reschedule(request, {
    crashes: 0,
    readyInMs: HELD_BACK_MS,
    workflowState,
    ...(!state.heldBack && { error: message }),
  });
}

function waitForTurn(request: PendingRequest, command: Command, { refusal, cleared }: WaitsForTurn): Change {
  const workflowState = JSON.stringify({ ...stateOf(request), cleared } satisfies WorkflowState);
  if (!takesTurnToResume(command)) return throttled(request, refusal.throttle, { workflowState });
  // Woken by one of its two throttles, it would be refused by the other, without end. So it asks again by itself.
  return reschedule(request, { workflowState, readyInMs: Math.max(refusal.retryInMs, LEAST_TURN_WAIT_MS) });
}
