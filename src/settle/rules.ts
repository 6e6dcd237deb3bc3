import { randomUUID } from 'node:crypto';
import type { Contention, Outage } from '../adapters/postgres/faults.js';
import { isInterruption, isWaitForOthers, TransactionEnded } from '../adapters/postgres/faults.js';
import type { Limits } from '../define/app.js';
import type { Command } from '../define/definition.js';
import { hasSteps } from '../define/kinds.js';
import { type Deferral, isDeferral, isRejection, type Rejection, reject } from '../define/outcomes.js';
import type { WorkflowCommand } from '../define/workflow.js';
import { backoffMs } from '../flow/backoff.js';
import { storedText } from '../request/json.js';
import { describeError, stackFrames, storableText } from '../request/log.js';
import type { FinalStatus, ParkReason } from '../request/record.js';
import type { PendingRequest } from '../request/stored.js';
import type { Change, Finish, Reschedule } from './change.js';

// The rules for what becomes of a request after an attempt: success, rejection, retry and its pause, deferral,
// parking and crashes. They are pure. Each returns a `Change`, which the settler stores.

// An interruption uses no attempt, until there have been this many in a row. A request that causes its own then parks.
const FREE_INTERRUPTIONS = 8;
const INTERRUPTION_BACKOFF = { baseMs: 200, maxMs: 2000 };
// A wait for another transaction or for the server's resources is cheap to repeat, and is given about an hour.
const FREE_WAITS = 5000;
const WAIT_BACKOFF = { baseMs: 200, maxMs: 1000 };

function finish(request: PendingRequest, status: FinalStatus, outcome: string): Finish {
  return { kind: 'finish', request, status, outcome, attempts: request.attempts + 1 };
}

/** Makes the request queued and ready, in the same place and under a new fence, except as `differences` says. */
export function reschedule(request: PendingRequest, differences: Partial<Reschedule> = {}): Reschedule {
  return {
    kind: 'reschedule',
    request,
    status: 'queued',
    reason: null,
    readyInMs: 0,
    fence: randomUUID(),
    position: 'same',
    attempts: request.attempts,
    crashes: request.crashes,
    interruptions: request.interruptions,
    ...differences,
  };
}

/** Throws if the result cannot be stored, so that the writes beside it roll back. */
export function succeed(request: PendingRequest, result: unknown, limits: Limits): Finish {
  return finish(request, 'succeeded', storedText('result', result, limits.resultBytes));
}

export function park(
  request: PendingRequest,
  command: Command | undefined,
  reason: ParkReason,
  differences: Partial<Reschedule>,
): Reschedule {
  // A process that lacks a workflow cannot ask it, and one that has begun may have left its entity half changed.
  const holds = request.begun && !hasSteps(command) ? true : command?.whenParked === 'hold';
  const position = holds ? 'same' : 'aside';
  return reschedule(request, { status: 'parked', reason, position, crashes: 0, interruptions: 0, ...differences });
}

/** Puts off a request that met a lock conflict or lost its connection. The pause grows, and a streak goes on the record. */
function interrupted(request: PendingRequest, command: Command, thrown: Outage | Contention): Reschedule {
  const interruptions = request.interruptions + 1;
  const waits = isWaitForOthers(thrown);
  if (interruptions > (waits ? FREE_WAITS : FREE_INTERRUPTIONS)) {
    const failed = retry(request, command, thrown);
    return failed.status === 'parked' ? failed : { ...failed, interruptions };
  }
  const readyInMs = backoffMs(waits ? WAIT_BACKOFF : INTERRUPTION_BACKOFF, request.interruptions);
  // Noting the 4th, the 8th and so on keeps a long streak from filling the history.
  if (interruptions < 4 || !Number.isInteger(Math.log2(interruptions)))
    return reschedule(request, { interruptions, readyInMs });
  const error = storableText(
    `Interrupted ${interruptions} times in a row, which used no attempt. ${describeError(thrown)}`,
  );
  return reschedule(request, { interruptions, readyInMs, error });
}

/** Decides what a throw means: an interruption, a deferral, a rejection, or else a failure that is retried. */
export function afterThrow(request: PendingRequest, command: Command, thrown: unknown, limits: Limits): Change {
  if (isInterruption(thrown)) return interrupted(request, command, thrown);
  if (thrown instanceof TransactionEnded) return park(request, command, 'exhausted', failureOf(request, thrown));
  if (isDeferral(thrown)) return deferred(request, command, thrown);
  return (isRejection(thrown) && rejected(request, thrown, limits)) || retry(request, command, thrown);
}

/** Gives `undefined` if the rejection's details cannot be stored, which makes it an ordinary failure. */
export function rejected(request: PendingRequest, rejection: Rejection, limits: Limits): Finish | undefined {
  try {
    return finish(request, 'rejected', rejectionText(rejection, limits));
  } catch {
    return undefined;
  }
}

export function failureOf(request: PendingRequest, thrown: unknown): Pick<Reschedule, 'attempts' | 'error' | 'stack'> {
  // A rejection is a failure only if it could not be stored.
  const error = describeError(thrown) + (isRejection(thrown) ? `, caused by ${detailsFault(thrown)}` : '');
  return { attempts: request.attempts + 1, error, stack: stackFrames(thrown) };
}

function detailsFault({ details }: Rejection): string {
  const fault = 'Its details are too large, or are not JSON';
  try {
    storedText('rejection', { details }, Number.POSITIVE_INFINITY);
    return fault;
  } catch (error) {
    return `${fault}: ${describeError(error)}`;
  }
}

export function rejectionText({ code, message, details = null }: Rejection, limits: Limits): string {
  return storedText('rejection', { code, message, details }, limits.resultBytes);
}

export function abandonment(): Rejection {
  return reject('ABANDONED', 'An operator gave up on this request.');
}

/** A failure uses an attempt. The pause before the next one doubles each time, and after the last the request parks. */
function retry(request: PendingRequest, command: Command, thrown: unknown): Reschedule {
  const failure = failureOf(request, thrown);
  if (failure.attempts >= command.retry.attempts) return park(request, command, 'exhausted', failure);
  return reschedule(request, {
    ...failure,
    crashes: 0,
    interruptions: 0,
    readyInMs: backoffMs(command.retry, request.attempts),
  });
}

function deferred(request: PendingRequest, command: Command, { afterMs, deadlineMs }: Deferral): Reschedule {
  const leftMs = (deadlineMs ?? Number.POSITIVE_INFINITY) - request.ageMs;
  if (leftMs <= 0) return park(request, command, 'exhausted', { error: 'It was still deferred at its deadline.' });
  return reschedule(request, { position: 'aside', crashes: 0, interruptions: 0, readyInMs: Math.min(afterMs, leftMs) });
}

/**
 * Whether the request was running when two workers died, and so may be the cause. Only a workflow has a claim on its
 * first run. For any other command, the first crash that is counted is already the second.
 */
export function isSuspect({ crashes }: Pick<PendingRequest, 'crashes'>, command: Command | undefined): boolean {
  return crashes >= (hasSteps(command) ? 2 : 1);
}

/** Counts a claim that has expired. Only a suspect can park for it, since only a suspect ran alone. */
export function afterCrash(request: PendingRequest, command: Command): Reschedule {
  const failure = { attempts: request.attempts + 1, error: 'Its worker died or froze while it was running.' };
  if (isSuspect(request, command) && failure.attempts >= command.retry.attempts) {
    return park(request, command, 'exhausted', failure);
  }
  return reschedule(request, { ...failure, crashes: request.crashes + 1 });
}

/** Ends an attempt at a step that has to wait. It uses no attempt, and keeps the entity unless the workflow says otherwise. */
export function suspend(
  request: PendingRequest,
  command: WorkflowCommand,
  step: string,
  readyInMs: number,
): Reschedule {
  const position = command.whenWaiting === 'skip' ? 'aside' : 'same';
  return reschedule(request, { suspendedOn: step, readyInMs, position, crashes: 0, interruptions: 0 });
}

/** Has the request wait for a turn, in its place and as a row alone. It uses no attempt. */
export function throttled(request: PendingRequest, throttle: string, differences?: Partial<Reschedule>): Reschedule {
  return reschedule(request, { throttledBy: throttle, ...differences });
}

export function cancellation(): Rejection {
  return reject('CANCELLED', 'The request was cancelled while it waited.');
}

/** Withdraws a request that has had no effect. It uses no attempt. */
export function cancelled(request: PendingRequest): Finish {
  return { kind: 'finish', request, status: 'cancelled', outcome: 'null', attempts: request.attempts };
}
