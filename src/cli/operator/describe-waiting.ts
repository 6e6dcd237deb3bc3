import type { Answer } from '../../http/admin/operations.js';
import type { Suspension } from '../../request/record.js';
import { formatTime } from '../terminal.js';
import { describeOrigin, describeTarget } from './describe-pause.js';

type Waiting = NonNullable<Answer<'history'>['waiting']>;

/** A few words on what a suspended workflow waits for, such as `for a signal until 2030-01-05T10:00:00Z`. */
export function waitsFor(suspension: Suspension<string>, signals: string[] = []): string {
  if (suspension.for === 'children') {
    const { total, finished } = suspension.children;
    return `for ${total - finished} of ${total} children`;
  }
  const until = `until ${formatTime(suspension.until)}`;
  if (suspension.for === 'time') return until;
  return `for ${signals.length > 0 ? `the signal ${signals.join(' or ')}` : 'a signal'} ${until}`;
}

function countedUpTo(most: number, count: number): string {
  return count >= most ? `${count} or more` : String(count);
}

function describeWait(wait: Extract<Waiting, { why: 'suspended' }>): string {
  const what = `It waits at "${wait.step}" ${waitsFor(wait, wait.signals)}.`;
  if (wait.endedAs) return `${what} The step then throws ${wait.endedAs}.`;
  return `${what} ${wait.cancellable ? '"onceward cancel" or ' : ''}"onceward abandon" ends the wait.`;
}

function describeThrottled({ throttle, ahead, until, heldBackBy }: Extract<Waiting, { why: 'throttled' }>): string {
  const what = `It waits for a turn of the throttle ${throttle}`;
  if (heldBackBy)
    return `${what}. None is given while ${heldBackBy}, a worker of release 0.1, is live. Upgrade or stop it.`;
  const when = until ? `, until ${formatTime(until)} at the soonest` : '';
  return `${what}${when}. Requests of its scope and command ahead of it: ${countedUpTo(10_000, ahead)}.`;
}

export function whyWaiting(waiting: Waiting): string {
  switch (waiting.why) {
    case 'running':
      return 'A worker is running it.';
    case 'lost': {
      const next = waiting.hasWorker ? 'Another will take it over.' : 'No live worker has its command.';
      return `Its worker has stopped answering, and its lease ran out at ${formatTime(waiting.since)}. ${next}`;
    }
    case 'ready': {
      const seen = waiting.workerSeenAt
        ? ` One that has its command last reported at ${formatTime(waiting.workerSeenAt)}.`
        : '';
      if (!waiting.scopeTurn) return `It is ready, and no worker has started it yet.${seen}`;
      const { ahead } = waiting.scopeTurn;
      return `It is ready, and its scope takes turns with others. Requests of its scope ahead of it: ${countedUpTo(1000, ahead)}.`;
    }
    case 'throttled':
      return describeThrottled(waiting);
    case 'paused':
      return `It is held by the pause of ${describeTarget(waiting.pause)}, since ${describeOrigin(waiting.pause)}. "onceward resume" ends that.`;
    case 'no_worker':
      return 'No live worker has its command.';
    case 'freed':
      return 'Its guard was freed, and runs when the caller tries again.';
    case 'delayed':
      return `It is scheduled for ${formatTime(waiting.until)}.`;
    case 'deferred':
      return `Its handler put it off until ${formatTime(waiting.until)}. "onceward wake" lets it run now.`;
    case 'retry': {
      const { call, until } = waiting;
      if (!call) return `It is tried again at ${formatTime(until)}.`;
      return `Its call "${call.step}" is tried again at ${formatTime(until)}. Tries that it has used: ${call.failures}.`;
    }
    case 'suspended':
      return describeWait(waiting);
    case 'held_back':
      return `Its next wait cannot begin while ${waiting.worker}, a worker of release 0.1, is live. Upgrade or stop it.`;
    case 'behind': {
      const { requestId, command, status, suspendedAt, throttledBy, paused, activity } = waiting.head;
      const held = paused ? 'paused' : throttledBy && `waiting for the throttle ${throttledBy}`;
      const state =
        suspendedAt === undefined
          ? (held ?? (activity === 'lost' ? 'left by its worker' : (activity ?? status)))
          : `suspended at "${suspendedAt}"`;
      return `It is behind ${requestId} (${command}, ${state}). Requests of its entity ahead of it: ${countedUpTo(1000, waiting.ahead)}.`;
    }
  }
}
