import type * as admin from '../../define/admin.js';
import type { BulkFilter } from '../../define/bulk.js';
import type { PauseTarget } from '../../define/pauses.js';
import type { Answer } from '../../http/admin/operations.js';

export type AppInfo = Answer<'app'>;
export type Machine = AppInfo['machines'][number];
export type Overview = Answer<'overview'>;
export type Sample = Overview['series'][number];
export type Sink = Overview['sinks'][number];
export type Pause = Overview['pauses']['items'][number];
export type History = Answer<'history'>;
export type Request = History['request'];
export type Step = History['steps'][number];
export type Signal = History['signals']['items'][number];
export type Relative = History['parents']['items'][number];
export type Waiting = NonNullable<History['waiting']>;
export type Schedule = Answer<'schedules.list'>['items'][number];
export type Findings = Answer<'find'>;
export type Quarantined = Findings['quarantined'][number];

export type ParkedGroup = Answer<'bulk.groups'>[number];
export type BulkPreview = Answer<'bulk.preview'>;
export type BulkStep = Answer<'bulk.step'>;
export type BulkTarget = {
  action: 'redrive' | 'cancel';
  filter: Partial<Record<keyof BulkFilter, string | undefined>>;
};

export interface Identity {
  requestId: string;
  scope: string;
}

type Noted<Fields> = Fields & { note: string };
/** A request as the operator saw it. The dashboard takes no action on a request without its revision. */
type Seen = Identity & { ifRevision: string };

type Filter = Partial<Record<Exclude<keyof admin.ListFilter, 'kept' | 'suspended'>, string | undefined>> &
  Pick<admin.ListFilter, 'kept' | 'suspended'>;

/** What the dashboard sends to each operation that it uses. */
export interface Bodies {
  app: object;
  overview: { spanMs: number };
  list: Filter & admin.PageOptions;
  count: Filter;
  children: Identity & { status: string | undefined } & admin.PageOptions;
  valueSchema: Identity & { step: string };
  'bulk.groups': object;
  'bulk.preview': BulkTarget;
  'bulk.step': Noted<BulkTarget & { id: string; asOf: string }>;
  reschedule: Noted<Seen & { runAt: string }>;
  find: { requestId: string };
  history: Identity;
  redrive: Noted<Seen>;
  wake: Noted<Seen>;
  cancel: Noted<Seen>;
  abandon: Noted<Seen>;
  resolve: Noted<Seen & Pick<admin.ResolveOptions, 'step' | 'outcome' | 'resume' | 'correct'>>;
  pause: Noted<PauseTarget>;
  resume: Noted<PauseTarget>;
  'quarantine.list': { state: Quarantined['state'] } & admin.PageOptions;
  'quarantine.admit': Noted<{ id: string; envelope?: unknown }>;
  'quarantine.discard': Noted<{ id: string }>;
  'schedules.list': { scope: string | undefined } & admin.PageOptions;
  'schedules.fire': Noted<{ name: string; scope: string }>;
  'sinks.skip': Noted<{ sink: string; eventId: string } & admin.Precondition>;
}

export function identityOf({ requestId, scope }: Identity): Identity {
  return { requestId, scope };
}

export function keyOf({ requestId, scope }: Identity): string {
  return JSON.stringify([scope, requestId]);
}
