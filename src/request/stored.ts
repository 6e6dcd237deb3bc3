import type { Identity, Line } from './identity.js';
import { storableText } from './log.js';
import type { FinalStatus, ParkReason, Status } from './record.js';

// The shapes of a request on its way through the stages: as sent, as recorded, as looked up, and as run.

/** A request as it was sent. That is enough to recognise a duplicate, whether or not the input still validates. */
export interface Submission extends Identity {
  command: string;
  /** The input as canonical JSON, before any defaults of the schema. */
  input: string;
  fingerprint: string;
  runAt: Date | undefined;
  trace: string | undefined;
}

/** What a guard is recorded with, since it runs in its caller from the moment that it is recorded. */
export interface GuardClaim {
  fence: string;
  /** The status that the guard counts as once its lease has ended. */
  ifLost: 'queued' | 'parked';
}

/** A submission that has been validated and is about to be recorded. */
export interface NewRequest extends Submission {
  line: Line;
  entity: string | null;
  /** False if this process lacks the command, and so cannot tell the entity. A worker that has it does so later. */
  entityKnown: boolean;
  /** How long the sweeper leaves the request to the queue. For a guard, this is its first lease. */
  dueInMs: number;
  claim?: GuardClaim;
  /** Its number, once it has been recorded. */
  seq?: string;
  /** Whether it replaces the earlier requests of its entity and command. */
  supersedes?: boolean;
}

/** What a look-up knows of a request. Its record is made from this. */
export interface RequestState extends Identity {
  command: string;
  fingerprint: string;
  /** Null once the result has expired. */
  status: Status | null;
  reason: ParkReason | null;
  /** JSON text of the result or the rejection. */
  outcome: string | null;
  attempts: number;
  createdAt: number;
  finishedAt: number | null;
  /** How much longer the result is kept. Null until the request is final. */
  keptForMs: number | null;
  /** Null once the request is final. */
  line: Line | null;
  /** The time until it may run, or until its lease ends. Null once the request is final. */
  readyInMs: number | null;
  /** JSON text of what a workflow waits for, and of its progress. */
  suspended?: string | null;
  progress?: string | null;
}

/** A request that was found in Postgres. */
export interface KnownRequest extends RequestState {
  /** Its number, in the order of arrival. */
  seq: string;
}

/** A row of `pending`, as it was read under its lock. */
export interface PendingRequest extends Readonly<Identity> {
  readonly seq: string;
  readonly line: Line;
  readonly command: string;
  readonly entity: string | null;
  readonly entityKnown: boolean;
  /** Null if it was left unread, to bound the bytes of a batch. Such a request does not run in that batch. */
  readonly input: string | null;
  readonly status: 'queued' | 'running' | 'parked';
  readonly reason: ParkReason | null;
  readonly fence: string;
  readonly attempts: number;
  /** How many claims in a row have expired because their worker died. */
  readonly crashes: number;
  /** How many runs in a row were cut short by a lock conflict or a lost connection. */
  readonly interruptions: number;
  /** How many of its steps an operator has told to give up. */
  readonly abandons: number;
  /** The time until it may run, or until its lease ends. Negative once that has passed. */
  readonly readyInMs: number;
  /** The time until the sweeper looks at it. Null while it is parked or throttled, and for a guard. */
  readonly dueInMs: number | null;
  /** Its age at the moment when it was read. */
  readonly ageMs: number;
  /** The time on the database's clock at which it was read. */
  readonly nowMs: number;
  /** JSON text of what a workflow carries from one attempt to the next. */
  readonly workflowState: string | null;
  /** The value of `performance.now()` at the moment when it was read. */
  readonly readAt: number;
  /** The throttle whose turn it waits for. */
  readonly throttledBy: string | null;
  /** Whether an operator has paused its command or its scope. */
  readonly paused: boolean;
  /** Set if a later request has replaced it, so that it is about to be cancelled. */
  superseded?: boolean;
  /** Set on a workflow by the claim of its first run. */
  readonly firstRun?: boolean;
  /** Whether it has recorded steps. */
  readonly begun: boolean;
  readonly trace: string | null;
}

/** How a request ended. */
export interface Ending {
  status: FinalStatus;
  /** JSON text of the result or the rejection. */
  outcome: string;
  attempts: number;
}

/** An entity as it is stored for people to read. Cutting it short is harmless, since order goes by the line. */
export function entityText(entity: string | null | undefined): string | null {
  return entity === null || entity === undefined ? null : storableText(String(entity).slice(0, 255));
}

/** The right to run a request. It lasts for as long as the request's row has this fence. */
export type Claim = Pick<PendingRequest, 'seq' | 'fence'>;

/** A `seq` alone may have two claims in one batch: after a takeover, or after a failover that gives it out again. */
export function claimKey({ seq, fence }: Claim): string {
  return `${seq} ${fence}`;
}

/** The first two parameters of a statement that matches many claims: their numbers, and an object of their keys. */
export function claimParameters(claims: Claim[]): [seqs: string[], keys: string] {
  const keys = Object.fromEntries(claims.map((claim) => [claimKey(claim), true]));
  return [claims.map(({ seq }) => seq), JSON.stringify(keys)];
}
