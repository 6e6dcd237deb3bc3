import type { ParkReason, Status, Suspension } from '../request/record.js';
import type { Pause } from './pauses.js';

export const TALLIES = [
  'accepted',
  'succeeded',
  'rejected',
  'cancelled',
  'parked',
  'failed',
  'duplicates',
  'conflicts',
  'quarantined',
] as const;

export type Tally = (typeof TALLIES)[number];

export interface SinkState {
  name: string;
  /** How many events the sink has not taken yet. */
  waiting: number;
  oldestAt: Date | null;
  /** The first 20 events that failed at their last try. Each holds back its entity's later events. */
  failing: { eventId: string; type: string; scope: string; requestId: string; attempts: number; error: string }[];
  /** How many such events there are in all. */
  failingCount: number;
  /** Whether neither this app nor a live worker has the sink. Nothing sends its events then, and all count as failing. */
  orphaned: boolean;
}

/** The requests of one scope whose time has come, by what they wait for. */
export interface ScopeBacklog {
  scope: string;
  backlog: number;
  /** Since when the oldest of its backlog has been ready. */
  oldestAt: Date | null;
  throttled: number;
  paused: number;
  /** Whether these come from a sample. */
  estimated: boolean;
}

/** How much of a throttle is in use. If it is counted by scope, `used` and `running` are those of the busiest scope. */
export interface ThrottleUse {
  name: string;
  perScope: boolean;
  /** `used` is the number of turns in the present span of `perMs`. */
  rate: { count: number; perMs: number; used: number } | null;
  concurrency: { limit: number; running: number } | null;
  /** Its share of the `throttled` requests. */
  waiting: number;
  /** Until when a provider has asked for a wait, in any scope. */
  pausedUntil: Date | null;
  /** Whether `waiting` comes from a sample, or the other figures from only some of the scopes. */
  estimated: boolean;
}

/** The current state of an app, over all of its processes. */
export interface Standing {
  /** When this was read. It is on the database's clock, as are the other times here. */
  at: Date;
  /**
   * Requests whose time has come and that are not running yet, and since when the oldest has been ready. Those that
   * count as `behindSuspended`, `throttled` or `paused` are left out.
   */
  backlog: { count: number; oldestAt: Date | null };
  /** Whether `backlog` or `behindSuspended` comes from a sample, as it may once a command has over 10,000. */
  backlogEstimated: boolean;
  /** The requests that wait for a throttle's turn, or behind one that does. */
  throttled: { count: number; estimated: boolean };
  /** The requests whose time has come and that a pause holds, or that are behind one of those. */
  paused: { count: number; estimated: boolean };
  /** The ten scopes with the most requests that are backlog, throttled or paused, largest first. */
  scopes: ScopeBacklog[];
  throttles: ThrottleUse[];
  /** The newest 100 of the pauses that are in force, out of `total`. */
  pauses: { items: Pause[]; total: number };
  /** How many requests could run, were it not for a suspended workflow that keeps their entity. */
  behindSuspended: number;
  /** How many requests wait for their scheduled time or for a retry. Suspended workflows are not among them. */
  scheduled: number;
  /** How many workflows are suspended, by what they wait for. */
  suspended: Record<Suspension['for'], number>;
  /** Whether `scheduled` and `suspended` come partly from a sample, as they may once a command has over 10,000. */
  estimated: boolean;
  running: number;
  /** How many requests were running on a worker whose lease has run out, and have not been taken over yet. */
  lost: number;
  parked: Record<ParkReason, number>;
  /** How many of those are parked because someone chose to keep them so. */
  kept: Record<ParkReason, number>;
  quarantined: number;
  workers: { name: string; commands: string[]; startedAt: Date; seenAt: Date }[];
  sinks: SinkState[];
}

/**
 * What happened in the `stepMs` that begin at `at`. `backlog` is the largest backlog seen in that time, or null if no
 * worker measured it.
 */
export type Sample = Record<Tally, number> & { at: Date; backlog: number | null };

/** A queue or a topic that the app reads. `unread` is null if this process cannot tell how many messages wait in it. */
export interface UnreadQueue {
  name: string;
  unread: number | null;
}

export interface Overview extends Standing {
  /** Another producer's message is no request, and so no backlog, until a worker has read it. */
  queues: UnreadQueue[];
  stepMs: number;
  /** One sample for each `stepMs`, oldest first and with no gaps. The last sample's time is not over yet. */
  series: Sample[];
}

/** The request that is first in an entity's line. */
export interface LineHead {
  requestId: string;
  command: string;
  status: Status;
  /** As in a listed request. */
  activity?: 'running' | 'lost';
  /** The step at which it waits, if it is a suspended workflow. */
  suspendedAt?: string;
  /** The throttle whose turn it waits for. */
  throttledBy?: string;
  /** Present if a pause holds it. */
  paused?: true;
}

/** Why a request that is neither final nor parked has no answer yet. */
export type Waiting =
  | {
      why: 'running' | 'ready' | 'no_worker' | 'freed';
      /**
       * Present for a ready request while other scopes have due requests of its command too, so that they take turns.
       * `ahead` counts those of its own scope that were due before it, up to 1,000.
       */
      scopeTurn?: { ahead: number };
      /** For a ready request, when a worker that has its command last reported. They do so every 10 s. */
      workerSeenAt?: Date;
    }
  | {
      /** The worker that was running it has died, frozen or been cut off. Its lease ran out at `since`. */
      why: 'lost';
      since: Date;
      /** Whether a live worker has its command, and so can take it over. */
      hasWorker: boolean;
    }
  | {
      why: 'throttled';
      throttle: string;
      /** How many requests of its scope and command wait ahead of it, counted up to 10,000. */
      ahead: number;
      /** The soonest that its turn can come, by the throttle's rate. It is null for a throttle that has none. */
      until: Date | null;
      /** A live worker of an older release. No turn is given while there is one. */
      heldBackBy: string | null;
    }
  | {
      why: 'paused';
      /** The oldest of the pauses that hold it. */
      pause: Pause;
    }
  | {
      why: 'delayed' | 'deferred' | 'retry';
      until: Date;
      /** Present for a call's own retry. `failures` counts the tries that the call has used. */
      call?: { step: string; failures: number };
    }
  | (Suspension & {
      why: 'suspended';
      /** The names of the signals that would end the wait. */
      signals: string[];
      cancellable: boolean;
      /** The rejection that a wait for children will throw, once those that had begun are final. */
      endedAs: 'CANCELLED' | 'ABANDONED' | null;
    })
  | {
      /** The workflow has reached a wait, which cannot begin while a worker of an older release is live. */
      why: 'held_back';
      worker: string;
    }
  | {
      why: 'behind';
      head: LineHead;
      /** How many requests are ahead of this one, counted up to 1,000. */
      ahead: number;
    };

/** How many results, tombstones and quarantined messages a purge removed. */
export interface Purged {
  results: number;
  tombstones: number;
  quarantined: number;
}
