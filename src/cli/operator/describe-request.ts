import type { Answer } from '../../http/admin/operations.js';
import type { ParkReason } from '../../request/record.js';
import { type Cell, clip, formatTime, table } from '../terminal.js';
import { whyWaiting } from './describe-waiting.js';

type History = Answer<'history'>;

const SHOWN_CHARACTERS = 400;

const WHY_PARKED: Record<ParkReason, string> = {
  in_doubt: 'An outside call may have happened. Ask the provider, then run "onceward resolve".',
  exhausted: 'It cannot go on by itself. Fix the cause and run "onceward redrive", or give up with "onceward abandon".',
  unhandled: 'No worker can run it. Deploy its command and run "onceward redrive", or "onceward cancel".',
};

export function statusOf({
  status,
  reason,
  kept,
  suspended,
}: {
  status: string;
  reason: string | null;
  kept?: unknown;
  suspended?: unknown;
}): string {
  if (suspended) return `${status} (suspended)`;
  if (kept) return `${status} (kept)`;
  return reason ? `${status} (${reason})` : status;
}

export function nameOf({ requestId, scope }: { requestId: string; scope: string }): string {
  return scope === '' ? requestId : `${requestId} in scope ${scope}`;
}

export function whyKept({ actor, note }: NonNullable<History['request']['kept']>): string {
  return `Kept parked by ${actor}${note === null ? '.' : `: "${note}"`}`;
}

function shown(value: unknown): string {
  return clip(JSON.stringify(value), SHOWN_CHARACTERS);
}

export function section(heads: string[], rows: Cell[][]): string[] {
  return rows.length === 0 ? [] : ['', ...table([heads, ...rows])];
}

function leftOut({ items, total }: { items: unknown[]; total: number }): string[] {
  return total > items.length ? [`These are ${items.length} of ${total}.`] : [];
}

function describeSignals(signals: History['signals']): string[] {
  const rows = signals.items.map(({ name, signalId, at, consumedBy, value }) => [
    name,
    signalId,
    formatTime(at),
    consumedBy ?? '(unconsumed)',
    shown(value),
  ]);
  return [...section(['SIGNAL', 'ID', 'SENT', 'TAKEN BY', 'VALUE'], rows), ...leftOut(signals)];
}

function describeRelatives(head: string, relatives: History['parents']): string[] {
  const rows = relatives.items.map((each) => [
    each.requestId,
    each.scope,
    each.command,
    statusOf(each),
    `${each.step} (${each.awaited ? 'awaited' : 'submitted'}${each.joined ? ', joined' : ''})`,
  ]);
  return [...section([head, 'SCOPE', 'COMMAND', 'STATUS', 'STEP'], rows), ...leftOut(relatives)];
}

function countChildren({ counts }: History['children']): string {
  return Object.entries(counts)
    .map(([status, count]) => `${count} ${status}`)
    .join(', ');
}

/** All that is known of one request, for a person. */
export function describeRequest(history: History): string[] {
  const { request, revision, waiting, input, steps, events, timeline } = history;
  // An admin port of the first release gives none of these.
  const { signals, parents, children }: Partial<History> = history;
  const { error, kept, reason } = request;
  const whyParked = kept ? whyKept(kept) : reason && WHY_PARKED[reason];
  const facts: Cell[][] = [
    ['Request', request.requestId],
    ['Scope', request.scope],
    ['Command', request.command],
    ['Entity', request.entity],
    ['Status', statusOf(request)],
    ['Why', whyParked ?? (waiting && whyWaiting(waiting))],
    ['Progress', request.progress === undefined ? null : shown(request.progress)],
    ['Children', children && countChildren(children)],
    ['Revision', revision],
    ['Attempts', request.attempts],
    ['Input', shown(input)],
    ['Result', request.status === 'succeeded' ? shown(request.result) : null],
    [
      'Rejection',
      error && `${error.code}: ${error.message}${error.details === null ? '' : ` ${shown(error.details)}`}`,
    ],
    ['Last error', request.final ? null : request.lastError],
  ];
  return [
    ...table(facts.filter(([, value]) => (value ?? '') !== '')),
    ...section(
      ['STEP', 'STATE', 'SENDS', 'IDEMPOTENCY KEY', 'VALUE'],
      steps.map(({ name, kind, state, sends, idempotencyKey, value }) => [
        name,
        state,
        kind === 'call' ? sends : null,
        idempotencyKey,
        value === null ? null : shown(value),
      ]),
    ),
    ...(signals ? describeSignals(signals) : []),
    ...(parents ? describeRelatives('PARENT', parents) : []),
    ...(children ? describeRelatives('CHILD', children) : []),
    ...section(
      ['EVENT', 'ID', 'WAITING FOR'],
      events.map(({ type, id, waitingFor }) => [type, id, waitingFor.join(', ')]),
    ),
    ...section(
      ['TIME', 'WHAT', 'BY', 'DETAIL'],
      timeline.map(({ at, event, actor, detail, note }) => [
        formatTime(at),
        event,
        actor,
        [detail, note && `"${note}"`].filter(Boolean).join(' '),
      ]),
    ),
  ];
}
