import type { PendingRequest } from '../../request/stored.js';

/** How often the call at which a workflow stands has failed, and how long it has waited at its provider's request. */
export interface CallTries {
  step: string;
  failures: number;
  waitedMs: number;
}

/** The clearance holds only while the call's count of sends stays the same. */
export interface ClearedCall {
  step: string;
  sends: number;
  /** `key` if the provider honours the idempotency key, which it does only for a time. */
  by: 'key' | 'absence';
}

/** What a workflow carries from one attempt to the next, besides its steps. */
export interface WorkflowState {
  /** The `now` of its body, which its first claim fixes. */
  beganAt: number;
  tries?: CallTries | undefined;
  /** Whether its history says already that an older worker has held a wait back. */
  heldBack?: boolean;
  /** A call in doubt that `reconcile` has cleared for sending again, and that then had to wait for a turn. */
  cleared?: ClearedCall | undefined;
}

export function firstState(beganAt: Date): string {
  return JSON.stringify({ beganAt: beganAt.getTime() } satisfies WorkflowState);
}

/** A workflow that an older release began has no state until this one claims it. */
export function stateOf({ workflowState, nowMs }: PendingRequest): WorkflowState {
  return workflowState === null ? { beganAt: nowMs } : JSON.parse(workflowState);
}

export function stateWith(request: PendingRequest, tries: CallTries | undefined): string {
  return JSON.stringify({ ...stateOf(request), tries });
}
