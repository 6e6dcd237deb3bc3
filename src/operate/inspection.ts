import type { Postgres } from '../adapters/postgres/postgres.js';
import type {
  Findings,
  History,
  HistoryEntry,
  ListedRequest,
  ListFilter,
  Page,
  PageOptions,
  SignalRecord,
  StepRecord,
} from '../define/admin.js';
import type { App } from '../define/app.js';
import { readEvents } from '../events/events-sql.js';
import type { StoredStep } from '../execute/workflow/step.js';
import { readSteps } from '../execute/workflow/steps-sql.js';
import { callKey } from '../request/call-key.js';
import { notFound } from '../request/errors.js';
import { hideFields } from '../request/hide.js';
import type { Identity } from '../request/identity.js';
import { findRequests, readInput } from '../results/find-sql.js';
import { toRecord } from '../results/public-record.js';
import { readHistory } from './history-sql.js';
import { hiddenBy, masked, maskedSignalValue, maskedStep } from './masking.js';
import { paged } from './paged.js';
import { listQuarantined } from './quarantine-sql.js';
import { readChildren, readParents } from './relatives-sql.js';
import { type ListedRow, listRequests, listScopes } from './search-sql.js';
import { readSignals, type SignalRow } from './signals-sql.js';
import { whyWaiting } from './why-waiting.js';

const MAX_FOUND = 200;

export async function list(
  app: App,
  postgres: Postgres,
  options: ListFilter & PageOptions,
): Promise<Page<ListedRequest>> {
  const { items, next } = await paged<ListedRow>(
    options,
    ({ seq }) => seq,
    (range) => listRequests(postgres, app, options, range),
  );
  return { items: items.map((row) => toListed(app, row)), next };
}

export async function find(app: App, postgres: Postgres, requestId: string): Promise<Findings> {
  const [requests, scopes, quarantined] = await Promise.all([
    list(app, postgres, { requestId, limit: MAX_FOUND }),
    listScopes(postgres, app.name, requestId, MAX_FOUND),
    listQuarantined(postgres, app.name, { requestId }, { limit: MAX_FOUND }),
  ]);
  const known = await findRequests(
    postgres,
    app,
    scopes.map(({ scope }) => ({ scope, requestId })),
  );
  return {
    requests: requests.items,
    expired: scopes.filter((_, index) => known[index]?.status === null),
    quarantined: quarantined.items,
    more: { requests: requests.next !== undefined, quarantined: quarantined.next !== undefined },
  };
}

export async function history(app: App, postgres: Postgres, identity: Identity): Promise<History> {
  const [row] = await listRequests(postgres, app, identity, { before: undefined, limit: 1 });
  if (!row) {
    const [known] = await findRequests(postgres, app, [identity]);
    // This throws for a result that has expired.
    if (known) toRecord(known);
    throw notFound();
  }
  const request = toListed(app, row);
  const [input, steps, noted, events, signals, parents, children] = await Promise.all([
    readInput(postgres, row.seq),
    readSteps(postgres, [row.seq]),
    readHistory(postgres, row.seq),
    readEvents(
      postgres,
      app.name,
      app.sinks.map(({ name }) => name),
      row.seq,
    ),
    readSignals(postgres, app.name, identity),
    readParents(postgres, row.seq),
    readChildren(postgres, row.seq),
  ]);
  // The first and the last entry follow from the record, and so cost no write. A cancel is an action, and is noted already.
  const implied = (event: HistoryEntry['event'], at: Date): HistoryEntry => ({
    at,
    event,
    detail: null,
    actor: null,
    note: null,
  });
  const timeline = [implied('accepted', request.createdAt), ...noted];
  if (request.final && request.status !== 'cancelled') timeline.push(implied(request.status, request.finishedAt));
  const hidden = hiddenBy(app, row);
  const hide = (value: unknown): unknown => hideFields(value, hidden);
  return {
    request,
    // It was read before the rest, so it is never newer than anything that is shown with it.
    revision: request.revision,
    waiting: await whyWaiting(postgres, app, row.seq, request, steps),
    input: hide(JSON.parse(input ?? 'null')),
    steps: steps.map((step) => maskedStep(toStep(app.name, identity, step), hidden)),
    events: events.map((event) => ({ ...event, data: hide(event.data) })),
    signals: { items: signals.map((signal) => toSignal(app, signal, hidden)), total: signals[0]?.total ?? 0 },
    parents,
    children,
    timeline,
  };
}

function toSignal(app: App, signal: SignalRow, hiddenByRequest: readonly string[]): SignalRecord {
  const { signalId, name, value, at, consumedBy } = signal;
  // A signal that came before its request may have named another workflow.
  const hidden = [...hiddenByRequest, ...hiddenBy(app, signal)];
  return { signalId, name, value: maskedSignalValue(name, JSON.parse(value), hidden), at: new Date(at), consumedBy };
}

function toListed(app: App, row: ListedRow): ListedRequest {
  const { scope, entity, lastError, revision, begun } = row;
  const kept = JSON.parse(row.kept ?? 'null');
  return {
    ...masked(app, toRecord(row)),
    scope,
    entity,
    lastError,
    revision,
    begun,
    kept: kept && { ...kept, at: new Date(kept.at) },
  };
}

function toStep(app: string, identity: Identity, step: StoredStep): StepRecord {
  const { name, kind, state, sends, firstSentAt } = step;
  return {
    name,
    kind,
    state,
    idempotencyKey: kind === 'call' ? callKey(app, identity, name) : null,
    request: JSON.parse(step.request ?? 'null'),
    sends,
    firstSentAt: firstSentAt === null ? null : new Date(firstSentAt),
    value: JSON.parse(step.outcome ?? 'null'),
    at: new Date(step.writtenAt),
  };
}
