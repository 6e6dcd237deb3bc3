import type { Attributes } from '@opentelemetry/api';
import type { Throttle } from '../define/definition.js';
import type { PendingRequest } from '../request/stored.js';
import { type Pause, SPAN_ATTRIBUTES } from '../telemetry/tracing.js';

/** The right to start one piece of work under a throttle. */
export interface Turn {
  /** Call it in the same tick as the work starts. It gives `false` if the turn has gone stale, or was used. */
  start(): boolean;
  /** Gives the turn back, whether or not it was used. `pauseMs` holds the throttle's other work back for that long. */
  end(pauseMs?: number): void;
}

export type TurnAnswer =
  | { kind: 'granted'; turn: Turn }
  /** `retryInMs` is the time until the next turn, as far as that is known. */
  | { kind: 'refused'; retryInMs: number };

export interface TurnSource {
  /** Answers within a moment, and never waits for others to end. With `ahead`, it passes those that wait in Postgres. */
  take(throttle: Throttle, request: Pick<PendingRequest, 'line' | 'scope'>, ahead?: boolean): Promise<TurnAnswer>;
}

/** Ends a run that got no turn, or whose turn went stale. It uses no attempt. */
export class NoTurn extends Error implements Pause {
  override readonly name = 'NoTurn';
  readonly [SPAN_ATTRIBUTES]: Attributes;

  constructor(
    readonly throttle: string,
    readonly retryInMs = 0,
  ) {
    super(`It waits for a turn of the throttle ${throttle}.`);
    this[SPAN_ATTRIBUTES] = { 'onceward.throttle': throttle };
  }
}
