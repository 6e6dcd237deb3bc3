import type { Command, Throttle } from '../../define/definition.js';
import { checkWhole } from '../../define/definition.js';
import { isNotSent, reject } from '../../define/outcomes.js';
import { requireListed } from '../../define/throttle.js';
import type { CallOptions } from '../../define/workflow.js';
import { presentAfter } from '../../flow/clock.js';
import { unlessAborted } from '../../flow/deadline.js';
import { callKey } from '../../request/call-key.js';
import { SetupError } from '../../request/errors.js';
import { storedText } from '../../request/json.js';
import { rejectionText } from '../../settle/rules.js';
import type { Turn } from '../turn.js';
import { NoTurn } from '../turn.js';
import { afterFailedTry, retryPolicyOf } from './call-retry.js';
import { MustPark } from './journal.js';
import type { CallEnvironment } from './outside-call.js';
import { CallInDoubt, OutsideCall } from './outside-call.js';
import { parseRecorded } from './recorded-value.js';
import { stateOf } from './state.js';
import type { Step } from './step.js';
import type { StepEnvironment, StepPlan } from './step-plan.js';
import { WaitsForTurn, writeStep } from './step-plan.js';

const UNLIMITED: Turn = { start: () => true, end: () => undefined };

/** Calls the outside world, and applies the call's own rules for retries and for its value. */
export function planCall(attempt: StepEnvironment, options: CallOptions<unknown, unknown>): StepPlan {
  const { command, request, journal, deps } = attempt;
  const valueSchema = options?.value;
  return {
    kind: 'call',
    valueSchema,
    async perform(opened) {
      const step = { ...opened, checksValue: valueSchema !== undefined };
      const policy = retryPolicyOf(step.name, options, command.retry);
      try {
        return await attempt.exclusively(() => makeCall(attempt, step, options));
      } catch (thrown) {
        const inDoubt = thrown instanceof CallInDoubt && thrown.waitMs === undefined;
        if (attempt.signal.aborted || !(inDoubt || isNotSent(thrown))) throw thrown;
        const verdict = afterFailedTry(step.name, thrown, policy, stateOf(request).tries);
        if (verdict.kind === 'retry') throw verdict.retry;
        if (verdict.kind === 'ordinary') throw thrown;
        const message = `The call "${step.name}" has used all its tries`;
        if (inDoubt || options.whenExhausted !== 'reject')
          throw new MustPark(inDoubt ? 'in_doubt' : 'exhausted', message, { cause: thrown });
        const rejection = reject('NOT_SENT', `The call "${step.name}" could not be sent.`);
        throw journal.reject(step, rejectionText(rejection, deps.app.limits));
      }
    },
    async read(outcome, step) {
      // A value that a process without this workflow has resolved was not checked then. One that was recorded before
      // the call had a schema stands, since later steps may have used it.
      if (valueSchema && journal.open(step, 'call').checksValue)
        await parseRecorded(valueSchema, outcome, `The value of the call "${step}"`);
      return JSON.parse(outcome);
    },
  };
}

async function makeCall(attempt: StepEnvironment, step: Step, options: CallOptions<unknown, unknown>): Promise<string> {
  const { deps, request, command, signal } = attempt;
  const timeoutMs = checkWhole(`timeoutMs of the call "${step.name}"`, options.timeoutMs ?? command.timeoutMs);
  const checkAwaited = (): void => {
    if (attempt.handlerEnded) throw new Error(`The handler ended before the call "${step.name}". Await each call.`);
  };
  const environment: CallEnvironment = {
    idempotencyKey: callKey(deps.app.name, request, step.name),
    leaseMs: deps.leaseMs,
    hasRivals: deps.hasRivals,
    now: () => presentAfter(deps.clock, request),
    sinceReadMs: () => performance.now() - attempt.stepsReadAt,
    timed: async (work) => {
      checkAwaited();
      return attempt.timed(timeoutMs, (own) => unlessAborted(own.signal, () => work(own.signal)));
    },
    takeTurn: () => takeTurn(attempt, step.name, options.throttle),
    cleared: stateOf(request).cleared,
    checkMayBegin() {
      signal.throwIfAborted();
      deps.runningCode.checkTimeFor(timeoutMs);
    },
    toText: (what, value) => storedText(what, value, deps.app.limits.resultBytes),
    recordLate: (outcome) => deps.recordLateAnswer(request, step.name, outcome),
    write: (next) => writeStep(attempt, next),
  };
  const call = new OutsideCall(environment, step, options);
  const outcome = await call.run().catch((thrown: unknown) => {
    throw thrown instanceof NoTurn ? new WaitsForTurn(thrown, call.cleared) : thrown;
  });
  // An outcome that was decided without this answer must not stand. The next attempt replays the answer.
  checkAwaited();
  return outcome;
}

async function takeTurn(
  { deps, request, command }: StepEnvironment,
  step: string,
  throttle: Throttle | undefined,
): Promise<Turn> {
  if (!throttle) return UNLIMITED;
  requireListed(deps.app.throttles, throttle, `The call "${step}"`);
  if (throttle.name === command.throttle?.name) {
    throw new SetupError(
      `The call "${step}" has its workflow's own throttle, ${throttle.name}. Give it to only one of them.`,
    );
  }
  const answer = await deps.turns.take(throttle, request, takesTurnToResume(command));
  if (answer.kind === 'refused') throw new NoTurn(throttle.name, answer.retryInMs);
  return answer.turn;
}

/** A rate counts how many workflows start, but a concurrency counts all that are running. */
export function takesTurnToResume({ throttle }: Command): boolean {
  return throttle?.concurrency !== undefined;
}
