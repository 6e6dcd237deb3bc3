import type { Logger } from '../request/log.js';
import type { NewRequest, PendingRequest } from '../request/stored.js';
import type { Waiters } from '../results/waiters.js';
import type { Meter } from '../telemetry/meter.js';
import { waitLogFields } from '../telemetry/waits.js';
import type { Change, Contribution, Finish, Reschedule } from './change.js';

/** What a commit sets off in other stages of this process. Each call only saves time, since Postgres has the facts. */
export interface AfterCommit {
  /** A request may run again after this long. It lets a short pause end before the sweeper's next poll. */
  requestDue(inMs: number): void;
  /** Events were stored. It wakes the event dispatchers, so that they need not wait for their poll. */
  eventsStored(): void;
  /** A signal was sent or a child has ended, so a workflow's wait may be over. */
  noticesStored(): void;
  /** A request has been superseded, and can be cancelled now. */
  superseded(): void;
  /** A handler has submitted this request, which can now be published. */
  childRecorded(child: NewRequest): void;
}

export interface Commit {
  /** When requests became final, on the database's clock. */
  finishedAt?: number | undefined;
  hasEvents?: boolean;
  hasNotices?: boolean;
  /** Whether the transaction left a request alone because it has been superseded. */
  metSuperseded?: boolean;
}

/** Logs and counts what has committed, and tells whoever waits for it. */
export class CommitReporter {
  constructor(
    private readonly waiters: Waiters,
    private readonly afterCommit: AfterCommit,
    private readonly meter: Meter,
    private readonly log: Logger,
  ) {}

  report(
    contributions: readonly Contribution[],
    { finishedAt, hasEvents, hasNotices, metSuperseded }: Commit = {},
  ): void {
    const toAnnounce: PendingRequest[] = [];
    const now = performance.now();
    for (const { request, change, newWait } of contributions) {
      if (!change || change.status === 'running') continue;
      if (change.kind === 'finish') this.reportFinish(change, finishedAt, now);
      else this.reportReschedule(change);
      if (newWait) this.log.info({ ...logFields(change), ...waitLogFields(newWait) }, 'request suspended');
      if (change.status !== 'queued' || change.suspendedOn !== undefined) toAnnounce.push(request);
    }
    this.waiters.announce(toAnnounce);
    if (hasNotices || contributions.some(({ signalled }) => signalled)) this.afterCommit.noticesStored();
    if (metSuperseded) this.afterCommit.superseded();
    if (hasEvents) this.afterCommit.eventsStored();
    for (const { children } of contributions) for (const child of children) this.afterCommit.childRecorded(child);
  }

  private reportFinish(finish: Finish, finishedAt: number | undefined, now: number): void {
    const { request, status, outcome, attempts } = finish;
    // A workflow's record may have a progress, which only a read can tell.
    if (finishedAt && request.workflowState === null)
      this.waiters.provideEnding(request, { status, outcome, attempts, finishedAt });
    this.meter.ended(request.command, status, request.ageMs + now - request.readAt);
    this.log.info(logFields(finish), `request ${status}`);
  }

  private reportReschedule(change: Reschedule): void {
    const { request, status, reason, error, stack, readyInMs } = change;
    if (change.throttledBy !== undefined) return;
    if (error) this.meter.ended(request.command, status === 'parked' ? status : 'failed');
    if (status === 'parked') {
      this.log.error({ ...logFields(change), reason, error, stack }, 'request parked');
      return;
    }
    if (error)
      this.log.warn({ ...logFields(change), error, stack, retry_in_ms: Math.round(readyInMs) }, 'attempt failed');
    this.waiters.wakeLocally(request);
    this.afterCommit.requestDue(readyInMs);
  }
}

function logFields({ request, attempts }: Change): object {
  return { request_id: request.requestId, scope: request.scope, command: request.command, attempts };
}
