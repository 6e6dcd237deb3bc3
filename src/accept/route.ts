import type { KnownRequest, NewRequest, RequestState } from '../request/stored.js';
import type { NextRead } from '../results/wait.js';
import type { Recorder } from './recorder.js';

/** How a request that a caller submits reaches whoever runs it. */
export interface Route {
  /** How long the sweeper should leave the request to this route. */
  readonly dueInMs: number;
  /** Records the request in place of the usual recorder. */
  readonly recorder?: Recorder | undefined;
  publish(request: NewRequest): void;
  /** It is called before each pause of a caller who waits for a request that is under way. */
  nextRead?: NextRead<RequestState | KnownRequest>;
}

/** The route from a caller's own transaction. Nothing may be published before it commits, and we never learn when that is. */
export const BY_SWEEPER: Route = { dueInMs: 0, publish: () => undefined };
