import type { App } from '../define/app.js';
import { finishedEvent, wantsFinishedEvents } from '../events/emit.js';
import type { NewEvent } from '../events/events-sql.js';
import type { Line } from '../request/identity.js';
import type { ParkReason } from '../request/record.js';
import type { Ending, GuardClaim, NewRequest, PendingRequest } from '../request/stored.js';
import type { WaitSummary } from '../telemetry/waits.js';

/** Makes a request final. */
export interface Finish extends Ending {
  kind: 'finish';
  request: PendingRequest;
}

/**
 * Where a request stands in its line after a change.
 * - `same`: it keeps its place, and holds back the requests behind it.
 * - `front`: nothing can get ahead of it, not even an earlier request that commits late.
 * - `aside`: it leaves the line, so that others pass it, and rejoins at the back when its time comes.
 */
export type Position = 'same' | 'front' | 'aside';

/** The next state of a request that stays pending. */
export interface Reschedule {
  kind: 'reschedule';
  request: PendingRequest;
  status: PendingRequest['status'];
  reason: ParkReason | null;
  /** The time until it may run, or until its lease ends. */
  readyInMs: number;
  position: Position;
  attempts: number;
  crashes: number;
  interruptions: number;
  abandons?: number;
  /** The new fence, which ends the rights of whoever holds the old one. */
  fence: string;
  /** The step at which a workflow waits. Any change without it ends the suspension. */
  suspendedOn?: string;
  /** The throttle whose turn it waits for. Any change without it ends that wait. */
  throttledBy?: string;
  /** The empty text takes the state away, as if the workflow had never been claimed. */
  workflowState?: string;
  ifLost?: GuardClaim['ifLost'];
  /** What went wrong, for operators. It replaces the last error, and is added to the history. */
  error?: string;
  /** Where it went wrong. This goes to the log alone. */
  stack?: string | undefined;
  /** The line to move to, for a request whose entity has only now become known. */
  joins?: { line: Line; entity: string | null };
}

export type Change = Finish | Reschedule;

/** All that one request adds to a transaction. Leaving this value out drops all of it, and nothing of any other request. */
export interface Contribution {
  readonly request: PendingRequest;
  /** A workflow's step has none, since its request goes on running. */
  readonly change: Change | undefined;
  readonly events: readonly NewEvent[];
  /** The requests that it submitted. They are published once the transaction has committed. */
  readonly children: readonly NewRequest[];
  /** Whether it has sent signals, whose workflows can be woken once the transaction has committed. */
  readonly signalled?: boolean;
  /** The wait at which it is suspended for the first time, for the log. */
  readonly newWait?: WaitSummary | undefined;
}

const NONE: readonly never[] = [];

export function contributionOf(change: Change, events: readonly NewEvent[] = NONE): Contribution {
  return { request: change.request, change, events, children: NONE };
}

/** The events to store: each request's own, followed by its `request.finished` if a sink asks for that. */
export function eventsOf(app: App, contributions: readonly Contribution[]): NewEvent[] {
  const withFinished = wantsFinishedEvents(app);
  return contributions.flatMap(({ request, change, events }) =>
    withFinished && change?.kind === 'finish' ? [...events, finishedEvent(app, request, change)] : events,
  );
}

/** Whether the request keeps its place, and so holds back those behind it. */
export function holdsLine(change: Change | undefined): boolean {
  return change?.kind === 'reschedule' && change.position !== 'aside';
}

/** The lines that these changes take a request out of for good. */
export function linesLeft(changes: readonly Change[]): Line[] {
  return [...new Set(changes.flatMap(({ kind, request }) => (kind === 'finish' ? request.line : [])))];
}

/** About how many bytes its outcome and its events take. */
export function bytesOf({ change, events }: Contribution): number {
  let bytes = change?.kind === 'finish' ? change.outcome.length : 0;
  for (const { data } of events) bytes += data.length;
  return bytes;
}
