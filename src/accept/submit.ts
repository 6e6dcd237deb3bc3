import { connectionOf } from '../adapters/orms/connection.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import type { App } from '../define/app.js';
import type { Command } from '../define/definition.js';
import type { SubmitOptions } from '../define/once.js';
import type { Clock } from '../flow/clock.js';
import { invalidInput } from '../request/errors.js';
import { checkRequestId, checkScope } from '../request/identity.js';
import type { Receipt } from '../request/record.js';
import type { KnownRequest, RequestState, Submission } from '../request/stored.js';
import type { Lookup } from '../results/lookup.js';
import { isUnderway, toRecord } from '../results/public-record.js';
import { checkWait, waitAndReread } from '../results/wait.js';
import type { Waiters, Watch } from '../results/waiters.js';
import { traced } from '../telemetry/tracing.js';
import { BacklogLimit } from './backlog-limit.js';
import { type Recorded, recordOrFind } from './record-or-find.js';
import { type Recorder, recorderIn } from './recorder.js';
import type { Route } from './route.js';
import { BY_SWEEPER } from './route.js';
import { requireCommand, submissionFor, toNewRequest } from './submission.js';
import type { Tokens } from './tokens.js';

/** Throws the refusal, if there is one. */
type Precondition = { check(submission: Submission): Promise<void> } | undefined;

/** The way in for `submit` and `execute`: it records a request, sends it on its route, and waits if it is asked to. */
export class Submitter {
  private readonly backlog: BacklogLimit | undefined;

  constructor(
    private readonly app: App,
    private readonly recorder: Recorder,
    private readonly lookup: Lookup,
    private readonly waiters: Waiters,
    private readonly tokens: Tokens,
    private readonly clock: Clock,
  ) {
    this.backlog = (app.maxBacklog ?? app.maxBacklogPerScope) ? new BacklogLimit(recorder.on, app) : undefined;
  }

  /** Checks all that needs no I/O, so that bad input is refused even while Postgres is away. */
  check(command: Command | string, input: unknown, options: SubmitOptions): Submission {
    const requestId = checkRequestId(options.requestId);
    const scope = checkScope(options.scope, this.app.requireScope);
    if (checkWait(options.waitMs) > 0 && options.tx) {
      throw invalidInput([{ field: 'waitMs', message: 'cannot go with tx: nothing runs before you commit' }]);
    }
    return submissionFor(this.app, { scope, requestId }, command, input, options, this.clock);
  }

  submit(submission: Submission, installation: string, options: SubmitOptions, route: Route): Promise<Receipt> {
    return traced('submit', submission.command, submission, (trace) => {
      submission.trace = trace;
      return this.send(submission, installation, options, route);
    });
  }

  private async send(
    submission: Submission,
    installation: string,
    options: SubmitOptions,
    route: Route,
  ): Promise<Receipt> {
    const { tx, waitMs = 0 } = options;
    const tokens = this.app.commands.get(submission.command)?.requireToken ? this.tokens : undefined;
    if (tx) {
      // The token is left to expire here, since the caller may still roll back.
      const recorded = await this.record(this.recorderIn(connectionOf(tx)), submission, BY_SWEEPER.dueInMs, [tokens]);
      return receipt(stateOf(recorded), recorded.kind === 'known');
    }
    const cached = await this.lookup.cachedDuplicate(submission, installation);
    if (cached) return receipt(cached, true);

    const watch = waitMs > 0 ? this.waiters.watch(submission, options.signal) : undefined;
    try {
      const recorded = await this.record(route.recorder ?? this.recorder, submission, route.dueInMs, [
        tokens,
        this.backlog,
      ]);
      if (recorded.kind === 'new') {
        if (!recorded.dealtWith) route.publish(recorded.request);
        if (tokens) await tokens.spend(submission);
      }
      const state = watch ? await this.wait(watch, waitMs, recorded, route) : stateOf(recorded);
      if (recorded.kind === 'known') this.lookup.remember(state as KnownRequest, installation);
      return receipt(state, recorded.kind === 'known');
    } finally {
      watch?.end();
    }
  }

  /** Records a request, or finds its first copy. Only a new id has to pass the `preconditions`. */
  private record(
    recorder: Recorder,
    submission: Submission,
    dueInMs: number,
    preconditions: Precondition[],
  ): Promise<Recorded> {
    const { app } = this;
    return recordOrFind(recorder, submission, async () => {
      requireCommand(app, submission.command);
      const request = await toNewRequest(app, submission, dueInMs);
      for (const precondition of preconditions) await precondition?.check(submission);
      return request;
    });
  }

  private wait(watch: Watch, waitMs: number, recorded: Recorded, route: Route): Promise<RequestState> {
    const first = stateOf(recorded);
    // A duplicate reads the row even if this process knows the ending, to learn how long it may be cached.
    const read = async (): Promise<RequestState | undefined> =>
      watch.ending && recorded.kind === 'new' ? { ...first, ...watch.ending } : this.lookup.find(first);
    return waitAndReread(watch, waitMs, first, read, (state, leftMs) => {
      if (!isUnderway(state)) return undefined;
      return route.nextRead ? route.nextRead(state, leftMs) : leftMs;
    });
  }

  private recorderIn(transaction: Queryable): Recorder {
    return recorderIn(transaction, this.app, this.recorder.meter);
  }
}

function receipt(state: RequestState, replayed: boolean): Receipt {
  return Object.assign(toRecord(state), { replayed });
}

function stateOf(recorded: Recorded): RequestState {
  return recorded.kind === 'known' ? recorded.known : justQueued(recorded.request, recorded.createdAt);
}

function justQueued({ scope, requestId, command, fingerprint }: Submission, createdAt: number): RequestState {
  const unset = { reason: null, outcome: null, finishedAt: null, keptForMs: null, line: null, readyInMs: null };
  return { scope, requestId, command, fingerprint, status: 'queued', attempts: 0, createdAt, ...unset };
}
