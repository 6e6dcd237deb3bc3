import { isDeferral, isNotSent } from '../../define/outcomes.js';
import type { CallOptions, Finding } from '../../define/workflow.js';
import type { Turn } from '../turn.js';
import { NoTurn } from '../turn.js';
import { MustPark } from './journal.js';
import type { ClearedCall } from './state.js';
import type { Step, StoredStep } from './step.js';

const INTENT_TRIES = 3;

/** A call may have happened, and another attempt may find out. */
export class CallInDoubt extends Error {
  override readonly name = 'InDoubt';

  constructor(
    step: string,
    cause: unknown,
    /** Set if only time has to pass, which uses no attempt. */
    readonly waitMs?: number,
  ) {
    super(`The call "${step}" may have happened`, { cause });
  }
}

/** A call's own code threw a deferral. That does not say whether the call was made, but it does say how long to wait. */
export class DeferredInCall extends Error {
  override readonly name = 'DeferredInCall';
  override readonly message = 'A deferral leaves a call in doubt. Throw notSent() if it certainly did nothing.';

  constructor(readonly afterMs: number) {
    super();
  }
}

/** What a call needs of the attempt that it is part of. */
export interface CallEnvironment {
  idempotencyKey: string;
  leaseMs: number;
  /** False on PGlite, where no other process can take the request over, however slow this one is. */
  hasRivals: boolean;
  now(): Date;
  /** The time since the steps were read. It may be too long, and is never too short. */
  sinceReadMs(): number;
  /** Runs the user's code, until the call's timeout or the end of the attempt. */
  timed<Value>(work: (signal: AbortSignal) => Value | Promise<Value>): Promise<Value>;
  /** Gives a turn of the call's throttle, or one that always starts. It throws `NoTurn` if the call has to wait. */
  takeTurn(): Promise<Turn>;
  /** What an earlier attempt found out before it had to wait for a turn. */
  cleared: ClearedCall | undefined;
  /** Throws if a call should not begin now. */
  checkMayBegin(): void;
  toText(what: string, value: unknown): string;
  /** Commits the step, under the fence. */
  write(step: Step): Promise<void>;
  /** Stores the call's value with no fence, unless it has one by now. */
  recordLate(outcome: string): Promise<void>;
}

/** Makes or recovers one call, within one attempt. Once a call is in doubt, only its value or an operator clears that. */
export class OutsideCall {
  /** Set once a call in doubt may be sent again. */
  cleared: ClearedCall | undefined;
  private readonly request: string;
  private sends: number;
  /** What `send` returned, once it has been called. */
  private answer: Promise<unknown> | undefined;

  constructor(
    private readonly attempt: CallEnvironment,
    private readonly step: Step | StoredStep,
    private readonly options: CallOptions<unknown, unknown>,
  ) {
    for (const name of ['resendWithinMs', 'absentAfterMs'] as const) {
      if (!((options[name] ?? 0) >= 0)) throw new RangeError(`${name} of the call "${step.name}" must be 0 or more.`);
    }
    this.sends = step.sends;
    this.request = step.request ?? attempt.toText('request', options.request);
  }

  /** Resolves with the recorded value, as JSON text. */
  async run(): Promise<string> {
    const { attempt, step, request } = this;
    try {
      const outcome = this.step.state === 'in_doubt' ? await this.recover(step as StoredStep) : await this.send();
      await attempt.write({ ...step, request, sends: this.sends, state: 'done', outcome });
      return outcome;
    } catch (error) {
      // The provider's answer is true whenever it comes: after a timeout, or after this worker has lost its lease.
      void this.answer?.then((value) => attempt.recordLate(attempt.toText('value', value))).catch(() => undefined);
      throw error;
    }
  }

  private async recover({ name, sends, firstSentAt, firstSentAgoMs, lastSentAgoMs }: StoredStep): Promise<string> {
    const { attempt, options } = this;
    const { resendWithinMs = 0, absentAfterMs } = options;
    const keyHolds = (): boolean => Number(firstSentAgoMs) + attempt.sinceReadMs() < resendWithinMs;
    const resend = (by: ClearedCall['by']): Promise<string> => {
      this.cleared = { step: name, sends, by };
      return this.send(by === 'key' ? keyHolds : undefined);
    };
    // Asking the provider again would use up each turn that the call is given, so that it was never sent.
    const { cleared } = attempt;
    if (cleared?.step === name && cleared.sends === sends && (cleared.by === 'absence' || keyHolds()))
      return resend(cleared.by);

    // This is taken before the provider is asked, since its answer may spend any time on the way.
    const quietForMs = Number(lastSentAgoMs);
    const { finding, cause } = await this.reconcile(new Date(Number(firstSentAt)));
    if (finding?.kind === 'done') return attempt.toText('value', finding.value);
    if (keyHolds()) return resend('key');
    if (finding?.kind === 'absent' && absentAfterMs !== undefined && Number.isFinite(absentAfterMs)) {
      if (quietForMs >= absentAfterMs) return resend('absence');
      throw new CallInDoubt(name, undefined, absentAfterMs - quietForMs);
    }
    throw this.doubt(cause ?? (finding && `The provider says: ${finding.kind}`), false);
  }

  private async reconcile(firstSentAt: Date): Promise<{ finding?: Finding<unknown>; cause?: unknown }> {
    const { reconcile } = this.options;
    if (!reconcile) return {};
    return this.inTurn((turn) =>
      this.attempt
        .timed((signal) => {
          this.start(turn);
          return reconcile({ ...this.context(signal), firstSentAt });
        })
        .then(
          (finding) => ({ finding }),
          (cause: unknown) => {
            if (cause instanceof NoTurn) throw cause;
            turn.end(askedPauseMs(cause));
            return { cause };
          },
        ),
    );
  }

  private send(stillSafe = (): boolean => true): Promise<string> {
    this.attempt.checkMayBegin();
    return this.inTurn((turn) => this.sendInTurn(turn, stillSafe));
  }

  /** The turn was given before the intent commits, so waiting for one is never doubt. */
  private async sendInTurn(turn: Turn, stillSafe: () => boolean): Promise<string> {
    const { attempt, step, request } = this;
    const { state, sends } = step;
    attempt.checkMayBegin();
    const committedInTime = await this.commitIntent();
    this.sends = sends + 1;
    let begun = false;
    try {
      if (!committedInTime) throw new Error('Each write of the intent took longer than a lease.');
      if (!stillSafe()) throw new Error('The time for sending again ran out.');
      const value = await attempt.timed((signal) => {
        const context = { ...this.context(signal), resend: sends > 0 };
        this.start(turn);
        begun = true;
        this.answer = Promise.resolve(this.options.send(context));
        return this.answer;
      });
      return attempt.toText('value', value);
    } catch (error) {
      turn.end(askedPauseMs(error));
      const isStale = !begun && error instanceof NoTurn;
      // "Not sent" speaks for this try alone, so it cannot clear the doubt that an earlier one left.
      if (!isStale && (state === 'in_doubt' || (begun && !isNotSent(error)))) throw this.doubt(error, stillSafe());
      await attempt.write({ ...step, request, state: state === 'in_doubt' ? state : 'not_sent', sends });
      throw error;
    }
  }

  private async inTurn<Value>(work: (turn: Turn) => Promise<Value>): Promise<Value> {
    const turn = await this.attempt.takeTurn();
    try {
      return await work(turn);
    } finally {
      turn.end();
    }
  }

  private start(turn: Turn): void {
    if (!turn.start()) throw new NoTurn(this.options.throttle?.name as string);
  }

  /** The write renews the lease. If it took a whole lease, we were frozen, and another worker may be sending. */
  private async commitIntent(): Promise<boolean> {
    const { attempt, step, request } = this;
    for (let tries = 0; tries < INTENT_TRIES; tries++) {
      const startedAt = performance.now();
      await attempt.write({ ...step, request, state: 'in_doubt', sends: step.sends + 1 });
      if (!attempt.hasRivals || performance.now() - startedAt < attempt.leaseMs) return true;
    }
    return false;
  }

  private doubt(thrown: unknown, keyMayHold: boolean): Error {
    const cause = isDeferral(thrown) ? new DeferredInCall(thrown.afterMs) : thrown;
    const { reconcile, resendWithinMs = 0 } = this.options;
    if (reconcile || (keyMayHold && resendWithinMs > 0)) return new CallInDoubt(this.step.name, cause);
    return new MustPark('in_doubt', `The call "${this.step.name}" may have happened, and cannot be checked`, { cause });
  }

  private context(signal: AbortSignal): { request: unknown; idempotencyKey: string; now: Date; signal: AbortSignal } {
    return {
      request: JSON.parse(this.request),
      idempotencyKey: this.attempt.idempotencyKey,
      now: this.attempt.now(),
      signal,
    };
  }
}

function askedPauseMs(thrown: unknown): number | undefined {
  return isNotSent(thrown) ? thrown.retryAfterMs : undefined;
}
