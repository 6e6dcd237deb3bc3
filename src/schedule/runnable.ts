import type { App } from '../define/app.js';
import { isTransition } from '../define/kinds.js';
import type { PendingRequest } from '../request/stored.js';
import { isSuspect } from '../settle/rules.js';
import type { LineHead, Run } from './ready-line.js';
import { runsAlone } from './ready-line.js';

export interface Leading {
  /** The requests that the run may deal with now, in order. */
  requests: PendingRequest[];
  /** The first request behind them, if a worker could act on that now. */
  next: LineHead | undefined;
}

/** Picks a run's requests from the head of its line. With `fence`, they are those under that claim. */
export function leadingRequests(app: App, { ready, limit }: Run, read: PendingRequest[], fence?: string): Leading {
  const mixes = isTransition(ready.command);
  const mayRun = (request: PendingRequest): boolean => {
    if (request.input === null) return false;
    if (fence !== undefined) return request.fence === fence && !request.paused;
    if (request.status !== 'queued' || request.readyInMs > 0 || request.paused || request.superseded) return false;
    if (request.throttledBy !== null && !ready.hasTurn) return false;
    if (isSuspect(request, ready.command) && !ready.suspect) return false;
    if (runsAlone(request, ready.command) && !ready.alone) return false;
    return mixes ? isTransition(app.commands.get(request.command)) : request.command === ready.command.name;
  };
  const end = read.findIndex((request, index) => index === limit || !mayRun(request));
  if (end === -1) return { requests: read, next: undefined };
  const next = read[end] as PendingRequest;
  const isReady = next.dueInMs !== null && next.readyInMs <= 0 && !next.paused && !next.superseded;
  return { requests: read.slice(0, end), next: isReady ? next : undefined };
}
