import type { Envelope } from '../request/envelope.js';
import type { RefusalCode } from '../request/errors.js';
import type { ParkReason, RequestRecord, Status } from '../request/record.js';
import type { Bulk } from './bulk.js';
import type { Check } from './checks.js';
import type { OuterTransaction } from './database.js';
import type { Overview, Purged, SinkState, Waiting } from './overview.js';
import type { Page, PageOptions } from './pages.js';
import type { Pause, PauseLogEntry, PauseResult, PauseTarget, ResumeResult } from './pauses.js';
import type { AdminSchedules } from './schedule-api.js';
import type { MessageLabels } from './sources.js';

/** Who took an operator's action, and why. Both are recorded with the action. */
export interface Signature {
  /** The name to record. Default `library`. */
  actor?: string | undefined;
  note?: string | undefined;
}

/** Ties an action to the state in which you saw its request. */
export interface Precondition {
  /**
   * The `revision` that you read. If the request has changed since, the action does nothing and throws
   * `NOT_APPLICABLE`, saying what happened.
   */
  ifRevision?: string | undefined;
}

export interface ActionOptions extends Signature, Precondition {
  scope?: string | undefined;
}

export interface RescheduleOptions extends ActionOptions {
  /** The request runs no earlier than this. A time in the past makes it ready now. */
  runAt: Date;
}

export interface ResolveOptions extends ActionOptions {
  /** The name of the call to resolve. Leave it out for a guard, which has no steps. */
  step?: string | undefined;
  /**
   * With `done`, your `value` is used as what `send` returned. With `absent`, you state that the call had no effect.
   */
  outcome: { kind: 'done'; value: unknown } | { kind: 'absent' };
  /** `false` keeps a parked request parked, so that it can be abandoned. Bulk actions then leave it out. */
  resume?: boolean | undefined;
  /** Replaces the call's recorded value, if no later step has been committed. It needs `ifRevision`. */
  correct?: boolean | undefined;
}

export interface Resolution {
  /** `false` if the call had a value already, or the request is final. Only `correct` replaces a value. */
  resolved: boolean;
}

export interface ListFilter {
  requestId?: string | undefined;
  /** Without it, requests of every scope are listed. */
  scope?: string | undefined;
  command?: string | undefined;
  entity?: string | undefined;
  status?: Status | undefined;
  reason?: ParkReason | undefined;
  /** `true` lists only the requests that are kept parked, and `false` leaves them out. */
  kept?: boolean | undefined;
  /** `true` lists only the workflows that are suspended, and `false` leaves them out. */
  suspended?: boolean | undefined;
  /** `since` and `until` bound the time at which a request was created. */
  since?: Date | undefined;
  until?: Date | undefined;
}

export type { Page, PageOptions };

/** Someone's choice to keep a request parked, made by a resolve with `resume: false`. */
export interface KeptParked {
  at: Date;
  actor: string;
  note: string | null;
}

/** A request's record, with the fields that only operators may see. */
export type ListedRequest = RequestRecord & {
  scope: string;
  entity: string | null;
  lastError: string | null;
  /** Names the request's present state, for `ifRevision`. */
  revision: string;
  kept: KeptParked | null;
  /** Whether it is unfinished and has recorded a step, so that `cancel` can no longer withdraw it. */
  begun: boolean;
  /**
   * `running` also for a handler or a transition, whose `status` stays `queued` while it runs. `lost` if the status is
   * `running` and its worker's lease has run out.
   */
  activity: 'running' | 'lost' | null;
};

/** How many requests match, counted up to 10,000. `more` says that there are more than that. */
export interface Count {
  count: number;
  more: boolean;
}

/** The record after a cancel. `earlier` is present if another cancel came first, so that this one changed nothing. */
export type Cancellation = RequestRecord & { earlier?: Pick<HistoryEntry, 'at' | 'actor' | 'note'> | undefined };

/** What an admitted message has become. */
export interface Admission {
  /** The new requests. `hasWorker` says whether a live worker has the command, and is null if that is not known. */
  requests: { requestId: string; scope: string; command: string; hasWorker: boolean | null }[];
  /** How many of its envelopes were requests already. */
  duplicates: number;
}

export interface Skipped {
  /** Whether a try may have been under way, so that the event can still arrive once. */
  mayArrive: boolean;
}

export interface ChildFilter {
  /** The scope of the parent. */
  scope?: string | undefined;
  status?: Relative['status'] | undefined;
}

export interface StepRecord {
  name: string;
  /** `signal` is a `waitFor`, and `children` is a `run` or a `runAll`. */
  kind: 'transaction' | 'call' | 'sleep' | 'signal' | 'children' | 'progress';
  /** `in_doubt` also covers a call that is in flight. A call that is `not_sent` certainly had no effect. */
  state: 'done' | 'rejected' | 'abandoned' | 'in_doubt' | 'not_sent' | 'waiting';
  /** `idempotencyKey`, `sends` and `firstSentAt` apply only to a call. */
  idempotencyKey: string | null;
  /** What a call sends. For a wait it is `{ cancellable }`, with `until`, `on` or `count` as its kind has them. */
  request: unknown;
  sends: number;
  firstSentAt: Date | null;
  /** What the step returned, or its rejection. */
  value: unknown;
  at: Date;
}

export interface HistoryEntry {
  at: Date;
  event:
    | 'accepted'
    | 'admitted'
    | 'fired'
    | 'failed'
    | 'parked'
    | 'redriven'
    | 'woken'
    | 'rescheduled'
    | 'wait_cancelled'
    | 'cancel_repeated'
    | 'resolved'
    | 'abandoned'
    | 'event_skipped'
    | 'succeeded'
    | 'rejected'
    | 'cancelled';
  detail: string | null;
  actor: string | null;
  note: string | null;
}

export interface EventRecord {
  id: string;
  type: string;
  data: unknown;
  at: Date;
  /** The sinks that have not taken this event yet. */
  waitingFor: string[];
}

export interface Sinks {
  list(): Promise<SinkState[]>;
  /** As below, and says what came of it. */
  skip(sink: string, eventId: string, options: Signature & Precondition & { report: true }): Promise<Skipped>;
  /** Gives up on one failing event for one sink, so that those behind it go on. */
  skip(sink: string, eventId: string, options?: Signature & Precondition): Promise<void>;
}

export interface Pauses {
  /** Lists the pauses that are in force. */
  list(options?: PageOptions): Promise<Page<Pause>>;
  /** Lists each pause and resume that changed something. An entry is kept for as long as a request's id is. */
  log(options?: PageOptions): Promise<Page<PauseLogEntry>>;
}

/** Up to 100 items, out of `total`. */
export interface Shortlist<Item> {
  items: Item[];
  total: number;
}

export interface SignalRecord {
  signalId: string;
  name: string;
  value: unknown;
  at: Date;
  /** The step that took it. Null while it is unconsumed. */
  consumedBy: string | null;
}

/** A request's parent or child. */
export interface Relative {
  requestId: string;
  scope: string;
  command: string;
  /** `expired` is a child whose result is no longer kept. */
  status: Status | 'expired';
  reason: ParkReason | null;
  /** The name of the parent's step, or the name that it gave to `submit`. */
  step: string;
  /** `true` for `step.run` and `step.runAll`, and `false` for a context's `submit`. */
  awaited: boolean;
  /** Whether the child existed before this parent asked for it. */
  joined: boolean;
  hasChildren: boolean;
}

/** Parked children come first, then the other unfinished ones, then those that did not succeed. */
export interface Children extends Shortlist<Relative> {
  /** How many of all the children have each status. */
  counts: Partial<Record<Relative['status'], number>>;
}

export interface History {
  request: ListedRequest;
  /** Names the state that this history shows. Pass it to an action as `ifRevision`. */
  revision: string;
  /** Why the request has no answer yet. Null if it is final or parked. */
  waiting: Waiting | null;
  input: unknown;
  steps: StepRecord[];
  events: EventRecord[];
  /** The latest signals, oldest first. The list also ends once it holds 8 MiB. */
  signals: Shortlist<SignalRecord>;
  /** The requests that submitted or joined this one. */
  parents: Shortlist<Relative>;
  children: Children;
  /** What has happened to the request, oldest first. */
  timeline: HistoryEntry[];
}

export interface QuarantineEntry {
  id: string;
  createdAt: Date;
  origin: string;
  /** For a message that came from a source: the source's name, and the message's id, name, key and headers. */
  source: { name: string; labels?: MessageLabels } | null;
  scope: string | null;
  requestId: string | null;
  code: RefusalCode;
  reason: string;
  body: Buffer;
  /** Whether the message was longer than `body`. */
  truncated: boolean;
  state: 'waiting' | 'admitted' | 'discarded';
  actor: string | null;
  note: string | null;
}

/** What is known of one id, in every scope. Each list holds up to 200 items, and about 8 MiB. */
export interface Findings {
  requests: ListedRequest[];
  /** The scopes in which the request's result has expired, so that only its tombstone is left. */
  expired: { scope: string }[];
  /** The refused messages that carried the id, whether they are waiting, admitted or discarded. */
  quarantined: QuarantineEntry[];
  /** Whether older items were left out of each list. */
  more: { requests: boolean; quarantined: boolean };
}

/** An entry is closed once. Of two operators who admit or discard it, the second gets `NOT_APPLICABLE`. */
export interface Quarantine {
  /** Lists the entries in one state. By default, it lists those that are waiting. */
  list(options?: PageOptions & { state?: QuarantineEntry['state'] | undefined }): Promise<Page<QuarantineEntry>>;
  /** As below, and says what came of it. */
  admit(id: string, options: Signature & { envelope?: Envelope | undefined; report: true }): Promise<Admission>;
  /** Admits the message again, or `envelope` in its place. Throws the refusal if it is still not acceptable. */
  admit(id: string, options?: Signature & { envelope?: Envelope | undefined }): Promise<void>;
  discard(id: string, options?: Signature): Promise<void>;
}

/**
 * Lets operators inspect requests and act on them. An action that does not fit the request's state throws
 * `NOT_APPLICABLE`.
 */
export interface Admin {
  list(options?: ListFilter & PageOptions): Promise<Page<ListedRequest>>;
  count(filter?: ListFilter): Promise<Count>;
  find(requestId: string): Promise<Findings>;
  history(requestId: string, options?: { scope?: string | undefined }): Promise<History>;
  /** Lists a request's children in the order of `history`, which has only the first 100. */
  children(requestId: string, options?: ChildFilter & PageOptions): Promise<Page<Relative>>;
  /** The JSON Schema of the value that `resolve` takes for a call, or null if none is known. */
  valueSchema(
    requestId: string,
    options: { scope?: string | undefined; step: string },
  ): Promise<Record<string, unknown> | null>;
  /** The names of the fields that are masked. The bodies in `quarantine` are not, so mask those by these names. */
  hiddenFields(): Promise<string[]>;
  readonly bulk: Bulk<ListedRequest>;
  /** Gives a parked request a fresh set of attempts. A call that is in doubt stays in doubt. */
  redrive(requestId: string, options?: ActionOptions): Promise<RequestRecord>;
  /** Lets a request that has deferred itself run now. */
  wake(requestId: string, options?: ActionOptions): Promise<RequestRecord>;
  /**
   * Withdraws a request that has had no effect, or throws `NOT_CANCELLABLE`. For a workflow in a `cancellable` wait,
   * it makes that wait throw the rejection `CANCELLED`, and gives the record before it is final.
   */
  cancel(requestId: string, options?: ActionOptions): Promise<Cancellation>;
  /** Says what became of a call, and lets its workflow go on. */
  resolve(requestId: string, options: ResolveOptions & { tx?: OuterTransaction | undefined }): Promise<Resolution>;
  /** Makes the pending step of a parked, waiting or deferred request throw the rejection `ABANDONED`. Refused while a call is in doubt. */
  abandon(requestId: string, options?: ActionOptions): Promise<RequestRecord>;
  /** Keeps the requests of a command, a scope or both from starting. They are still accepted, and what is running goes on. */
  pause(options: PauseTarget & Signature): Promise<PauseResult>;
  /** Ends the pause that has exactly this command and scope. */
  resume(options: PauseTarget & Signature): Promise<ResumeResult>;
  readonly pauses: Pauses;
  /** Gives the app's current state, and what happened in the last `spanMs`: an hour by default, a day at most. */
  overview(options?: { spanMs?: number | undefined }): Promise<Overview>;
  /** Gives the metrics as Prometheus text: this process's counters, and gauges that all processes share. */
  metrics(): Promise<string>;
  /** Removes at once what has outlived the app's `retention`. Workers also do that by themselves. */
  purge(): Promise<Purged>;
  /** Checks the servers, the schema and stuck work, and gives a remedy for each fault. */
  doctor(): Promise<Check[]>;
  readonly quarantine: Quarantine;
  readonly sinks: Sinks;
  readonly schedules: AdminSchedules;
}
