import type { Queryable } from '../adapters/postgres/driver.js';
import type { ListedRequest } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { Waiting } from '../define/overview.js';
import { findOlderWorker } from '../execute/older-workers-sql.js';
import { HELD_BACK_MS } from '../execute/workflow/executor.js';
import type { WorkflowState } from '../execute/workflow/state.js';
import type { StoredStep, WaitRequest } from '../execute/workflow/step.js';
import { isGuard } from '../request/identity.js';
import type { Suspension } from '../request/record.js';
import { countAheadInScope, readQueuePosition } from './current-state-sql.js';
import { readCovering } from './pauses-sql.js';
import { readTurnOutlook } from './throttle-use-sql.js';

/** Says why a request has no answer yet. It gives null for one that is final or parked. */
export async function whyWaiting(
  on: Queryable,
  app: App,
  seq: string,
  request: ListedRequest,
  steps: StoredStep[],
): Promise<Waiting | null> {
  if (request.activity === 'running') return (await pausedOnArrival(on, app, request)) ?? { why: 'running' };
  if (request.final || request.status === 'parked') return null;
  if (isGuard(request)) return { why: 'freed' };
  const position = await readQueuePosition(on, seq);
  if (!position) return null;
  const { head, ahead, ready, readyAt, readyInMs, inLine, delayed, workerSeenAt, throttledBy } = position;
  const hasWorker = workerSeenAt !== null;
  if (request.activity === 'lost') return { why: 'lost', since: new Date(readyAt), hasWorker };
  const { suspended } = request;
  // A parent is ready once a minute, only to look at its children. Any other wait is over when its request is ready.
  if (suspended && (!ready || suspended.for === 'children')) return describeWait(suspended, steps);
  const [pause] = ready ? await readCovering(on, app.name, request) : [];
  if (pause) return { why: 'paused', pause };
  if (head) return { why: 'behind', head, ahead };
  if (throttledBy !== null && hasWorker) return describeThrottled(on, app, seq, throttledBy);

  const { heldBack, tries }: Partial<WorkflowState> = JSON.parse(position.workflowState ?? '{}');
  // The mark stays after the hold has ended, so the rest of the hold must be there too.
  const worker = heldBack && !suspended && readyInMs <= HELD_BACK_MS && (await findOlderWorker(on, app.name));
  if (worker) return { why: 'held_back', worker };
  if (ready) {
    if (workerSeenAt === null) return { why: 'no_worker' };
    const inScope = await countAheadInScope(on, seq);
    return {
      why: 'ready',
      workerSeenAt: new Date(workerSeenAt),
      ...(inScope !== undefined && { scopeTurn: { ahead: inScope } }),
    };
  }
  const until = new Date(readyAt);
  if (!inLine) return { why: delayed ? 'delayed' : 'deferred', until };
  // A call's tries also stay after it has answered.
  const call = steps.find(({ name }) => name === tries?.step);
  const retriesCall = tries && (call?.state === 'not_sent' || call?.state === 'in_doubt');
  return { why: 'retry', until, ...(retriesCall && { call: { step: tries.step, failures: tries.failures } }) };
}

/** A worker locks a line for a moment even to find that it is paused. What came during the pause cannot have started. */
async function pausedOnArrival(on: Queryable, app: App, request: ListedRequest): Promise<Waiting | undefined> {
  const covering = request.status === 'queued' ? await readCovering(on, app.name, request) : [];
  const pause = covering.find(({ at }) => at <= request.createdAt);
  return pause && { why: 'paused', pause };
}

async function describeThrottled(on: Queryable, app: App, seq: string, name: string): Promise<Waiting> {
  // Another release of the app may have a throttle that this one lacks.
  const throttle = app.throttles.get(name) ?? { name, rate: undefined, perScope: false };
  const [{ ahead, at }, worker] = await Promise.all([
    readTurnOutlook(on, seq, throttle),
    findOlderWorker(on, app.name),
  ]);
  const until = at === null ? null : new Date(at);
  return { why: 'throttled', throttle: name, ahead, until, heldBackBy: worker ?? null };
}

function describeWait(suspended: Suspension, steps: StoredStep[]): Waiting {
  const step = steps.find(({ name }) => name === suspended.step);
  const { on = [], cancellable = false }: Partial<WaitRequest> = JSON.parse(step?.request ?? '{}');
  const endedAs = step?.state === 'waiting' && step.outcome !== null ? JSON.parse(step.outcome).code : null;
  return { why: 'suspended', ...suspended, signals: [...on], cancellable, endedAs };
}
