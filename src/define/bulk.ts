import type { ParkReason, RequestRecord } from '../request/record.js';

/** Which requests a bulk action is for. They must match every field that is given. */
export interface BulkFilter {
  /** The default is `parked`. Only a cancel takes `queued`. */
  status?: 'parked' | 'queued' | undefined;
  /** Without it, requests of every scope match. */
  scope?: string | undefined;
  command?: string | undefined;
  entity?: string | undefined;
  reason?: ParkReason | undefined;
  /** The `cause` of a group of parked requests. */
  cause?: string | undefined;
  /** `since` and `until` bound the time at which a request was created. */
  since?: Date | undefined;
  until?: Date | undefined;
}

export interface BulkTarget {
  action: 'redrive' | 'cancel';
  filter: BulkFilter;
}

/** What a bulk action would do now. */
export interface BulkPreview<Request> {
  /** Pass it on, so that nothing is included which has arrived or parked since the preview. */
  asOf: Date;
  /** How many it would act on, counted up to 100,000. */
  count: number;
  /** Whether the count stopped there. */
  more: boolean;
  /** How many match and are left out, up to 100,000 in all. Only a cancel leaves out those that have `begun`. */
  leftOut: { inDoubt: number; kept: number; begun: number };
  /** The ten scopes with the most, out of `scopeCount`. */
  scopes: { scope: string; count: number }[];
  scopeCount: number;
  /** The ten that it would take first. */
  first: Request[];
}

export interface BulkOptions extends BulkTarget {
  /** Names this action. A call with the same id goes on where the last one ended, and repeats nothing. */
  id: string;
  /** The `asOf` of the preview. */
  asOf: Date;
  actor?: string | undefined;
  note?: string | undefined;
}

/** All that a bulk action has done so far, in every call with its id. */
export interface BulkAccount {
  id: string;
  done: number;
  /** How many no longer matched once they were locked, and how many were running or next behind one that was. */
  passedOver: { changed: number; busy: number };
  finished: boolean;
}

export interface BulkStep extends BulkAccount {
  /** The requests that this one call has acted on, oldest first. */
  requests: (RequestRecord & { scope: string })[];
}

/** Parked requests of one command and one reason. */
export interface ParkedGroup<Request> {
  reason: ParkReason;
  command: string;
  count: number;
  /** Its five commonest causes. Errors that begin alike, numbers apart, are one cause. `oldest` shows the error. */
  causes: { cause: string; count: number; oldest: Request }[];
}

/** Acts on all requests that match a filter, oldest first. Calls in doubt and kept requests are never included. */
export interface Bulk<Request> {
  /** The parked requests that are neither in doubt nor kept, by cause and command, the largest group first. */
  groups(): Promise<ParkedGroup<Request>[]>;
  preview(target: BulkTarget): Promise<BulkPreview<Request>>;
  /** Acts on the next 500, in one transaction. */
  step(options: BulkOptions): Promise<BulkStep>;
  /** Takes steps until it is finished, or `signal` has aborted. */
  run(
    options: BulkOptions & { signal?: AbortSignal | undefined; onProgress?(step: BulkStep): void },
  ): Promise<BulkAccount>;
}
