import { connectionOf } from '../adapters/orms/connection.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import { Contention } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type {
  ActionOptions,
  Cancellation,
  HistoryEntry,
  RescheduleOptions,
  Resolution,
  ResolveOptions,
} from '../define/admin.js';
import type { App } from '../define/app.js';
import type { OuterTransaction } from '../define/database.js';
import { hasSteps } from '../define/kinds.js';
import { wantsFinishedEvents } from '../events/emit.js';
import type { StoredStep } from '../execute/workflow/step.js';
import type { Clock } from '../flow/clock.js';
import { checkTime } from '../request/envelope.js';
import { notFound, OncewardError } from '../request/errors.js';
import { type Identity, isGuard } from '../request/identity.js';
import type { RequestRecord } from '../request/record.js';
import type { PendingRequest } from '../request/stored.js';
import { findRequests } from '../results/find-sql.js';
import { toRecord } from '../results/public-record.js';
import type { Change, Finish } from '../settle/change.js';
import { contributionOf, linesLeft } from '../settle/change.js';
import { makeHeadsDue, makeHeadsDueAgain } from '../settle/lines-sql.js';
import type { AfterCommit, CommitReporter } from '../settle/reporter.js';
import { abandonment, cancellation, cancelled, rejectionText } from '../settle/rules.js';
import type { CheckCallValue } from './call-values.js';
import { readQueuePosition } from './current-state-sql.js';
import { endWait, isCancellable, wasCancelled } from './end-wait.js';
import { noteAction, noteRepeatedCancel } from './history-sql.js';
import type { LockedRequest } from './locked-request.js';
import { LOCK_TIMEOUT_MS, lockRequest, resume, writeAction } from './locked-request.js';
import { cannotMove, moveRequest, requireMovable } from './reschedule.js';
import { resolveCall } from './resolve-call.js';

/** What an action does to its request, and to the children that it cancels with it. */
interface Decision {
  event: HistoryEntry['event'];
  change: Change;
  children?: Finish[];
}

type Decide = (locked: LockedRequest, transaction: Queryable) => Decision | undefined | Promise<Decision | undefined>;

/** What an operator can do to one request. Each action is one transaction, under the request's row lock. */
export class Actions {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly reporter: CommitReporter,
    /** Wakes this process's sweeper, so that a resolved request need not wait for its poll. */
    private readonly requestDue: AfterCommit['requestDue'],
    private readonly checkCallValue: CheckCallValue,
    private readonly callersClock: Clock,
  ) {}

  redrive(identity: Identity, options: ActionOptions): Promise<RequestRecord> {
    return this.act(identity, options, (locked) => ({
      event: 'redriven',
      change: resume(requireParked(locked, 'redriven')),
    }));
  }

  wake(identity: Identity, options: ActionOptions): Promise<RequestRecord> {
    return this.act(identity, options, async (locked, transaction) => {
      if (locked.request && (await isDeferred(transaction, locked)))
        return { event: 'woken', change: resume(locked.request) };
      throw new OncewardError('NOT_APPLICABLE', 'Only a request that has deferred itself can be woken.');
    });
  }

  async reschedule(identity: Identity, options: RescheduleOptions): Promise<RequestRecord> {
    const { app, postgres } = this;
    const runAt = checkTime('runAt', options.runAt);
    const { line, known } = await postgres
      .transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
        const request = requireMovable(await lockRequest(session, app, identity, options));
        await moveRequest(session, request, this.callersClock.toDatabaseTime(runAt));
        await noteAction(session, [request.seq], 'rescheduled', options, `to ${runAt.toISOString()}`);
        session.send(makeHeadsDue([request.line], 0));
        return { line: request.line, known: (await findRequests(session, app, [identity]))[0] };
      })
      .catch((error: unknown) => {
        throw error instanceof Contention ? cannotMove('is running, or is next in line behind one that is') : error;
      });
    if (!known) throw notFound();
    await makeHeadsDueAgain(postgres, [line]);
    this.requestDue(0);
    return toRecord(known);
  }

  async cancel(identity: Identity, options: ActionOptions): Promise<Cancellation> {
    let earlier: Cancellation['earlier'];
    const record = await this.act(identity, options, async (locked, transaction) => {
      const { request, steps } = locked;
      if (request && steps.length === 0) {
        if (isGuard(request) && request.status !== 'queued') throw notCancellable('has begun');
        return { event: 'cancelled', change: cancelled(request) };
      }
      const decision = request && (await this.cancelWait(transaction, request, locked));
      if (!decision) earlier = await noteRepeatedCancel(transaction, locked.seq, options);
      return decision;
    }).catch((error: unknown) => {
      throw error instanceof Contention ? notCancellable('is running, or is next in line behind one that is') : error;
    });
    if (record.final && record.status !== 'cancelled') throw notCancellable(`is final already: ${record.status}`);
    return earlier ? { ...record, earlier } : record;
  }

  /** A workflow that has begun never ends as `cancelled`. Its wait throws, and its own code undoes what it has done. */
  private async cancelWait(
    transaction: Queryable,
    request: PendingRequest,
    locked: LockedRequest,
  ): Promise<Decision | undefined> {
    const { wait } = locked;
    if (!wait || !isCancellable(wait) || wait.outcome !== null) {
      // A cancel that is repeated while the workflow is undoing its work has nothing to add.
      if (locked.steps.some(wasCancelled)) return undefined;
      throw notCancellable(wait ? `waits at "${wait.name}", which cannot be cancelled` : 'has begun its steps');
    }
    const doubtful = callInDoubt(locked);
    if (doubtful) throw notCancellable(`has the call "${doubtful.name}" in doubt`);
    const children = await endWait(transaction, this.app, request, wait, cancellation());
    if (!children) throw notCancellable('has just stopped waiting');
    return { event: 'wait_cancelled', change: resume(request), children };
  }

  abandon(identity: Identity, options: ActionOptions): Promise<RequestRecord> {
    const { app } = this;
    return this.act(identity, options, async (locked, transaction) => {
      const { wait } = locked;
      const isWorkflow = locked.steps.length > 0 || hasSteps(app.commands.get(locked.request?.command ?? ''));
      const waits = wait !== undefined || (isWorkflow && (await isDeferred(transaction, locked)));
      const request = (waits && locked.request) || requireParked(locked, 'abandoned');
      const doubtful = callInDoubt(locked);
      if (doubtful)
        throw new OncewardError('NOT_APPLICABLE', `The call "${doubtful.name}" is in doubt. Resolve it first.`);
      if (wait) {
        if (wait.outcome !== null)
          throw new OncewardError(
            'NOT_APPLICABLE',
            'Its wait has been ended, and it waits for children that had begun.',
          );
        const children = await endWait(transaction, app, request, wait, abandonment());
        if (children) return { event: 'abandoned', change: resume(request), children };
        if (request.status !== 'parked')
          throw new OncewardError('NOT_APPLICABLE', 'The request has just stopped waiting.');
      }
      if (isWorkflow) return { event: 'abandoned', change: { ...resume(request), abandons: request.abandons + 1 } };
      const outcome = rejectionText(abandonment(), app.limits);
      return {
        event: 'abandoned',
        change: { kind: 'finish', request, status: 'rejected', outcome, attempts: request.attempts },
      };
    });
  }

  async resolve(
    identity: Identity,
    options: ResolveOptions & { tx?: OuterTransaction | undefined },
  ): Promise<Resolution> {
    const { app, postgres } = this;
    if (options.tx) return resolveCall(connectionOf(options.tx), app, identity, options, this.checkCallValue);
    const resolution = await postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, (session) => {
      return resolveCall(session, app, identity, options, this.checkCallValue);
    });
    this.requestDue(0);
    return resolution;
  }

  private async act(identity: Identity, options: ActionOptions, decide: Decide): Promise<RequestRecord> {
    const { app, postgres } = this;
    const { changes, known } = await postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
      const decision = await decide(await lockRequest(session, app, identity, options), session);
      const { children = [] } = decision ?? {};
      if (children.length > 0) await writeAction(session, app, children, 'cancelled', options, 'with its parent');
      if (decision) await writeAction(session, app, [decision.change], decision.event, options);
      const written = decision ? [...children, decision.change] : [];
      if (linesLeft(written).length > 0) session.send(makeHeadsDue(linesLeft(written), 0));
      return { changes: written, known: (await findRequests(session, app, [identity]))[0] };
    });
    if (!known) throw notFound();
    const left = linesLeft(changes);
    await makeHeadsDueAgain(postgres, left);
    const hasEvents = left.length > 0 && wantsFinishedEvents(app);
    this.reporter.report(
      changes.map((change) => contributionOf(change)),
      { hasEvents, hasNotices: left.length > 0 },
    );
    return toRecord(known);
  }
}

function notCancellable(why: string): OncewardError {
  return new OncewardError('NOT_CANCELLABLE', `The request ${why}.`);
}

function callInDoubt({ steps }: LockedRequest): StoredStep | undefined {
  return steps.find(({ state }) => state === 'in_doubt');
}

async function isDeferred(transaction: Queryable, locked: LockedRequest): Promise<boolean> {
  const { request } = locked;
  if (request?.status !== 'queued' || request.readyInMs <= 0 || locked.wait) return false;
  const position = await readQueuePosition(transaction, request.seq);
  return position !== undefined && !position.inLine && !position.delayed;
}

function requireParked({ request }: LockedRequest, action: string): PendingRequest {
  if (request && isGuard(request))
    throw new OncewardError('NOT_APPLICABLE', `A guard cannot be ${action}. Resolve it.`);
  if (request?.status === 'parked') return request;
  const also = action === 'abandoned' ? ', or a workflow that waits,' : '';
  const status = request?.status ?? 'final';
  throw new OncewardError('NOT_APPLICABLE', `Only a parked request${also} can be ${action}. This one is ${status}.`);
}
