import type { Postgres } from '../adapters/postgres/postgres.js';
import type {
  ChildFilter,
  Findings,
  History,
  HistoryEntry,
  ListedRequest,
  ListFilter,
  Page,
  PageOptions,
  Relative,
  SignalRecord,
  StepRecord,
} from '../define/admin.js';
import type { App } from '../define/app.js';
import { REQUEST_FINISHED } from '../define/sinks.js';
import { readEvents } from '../events/events-sql.js';
import type { StoredStep } from '../execute/workflow/step.js';
import { readSteps } from '../execute/workflow/steps-sql.js';
import { callKey } from '../request/call-key.js';
import { notFound } from '../request/errors.js';
import type { Mask } from '../request/hide.js';
import type { Identity } from '../request/identity.js';
import { findRequests, readInput } from '../results/find-sql.js';
import { toRecord } from '../results/public-record.js';
import { readHistory } from './history-sql.js';
import { learnRecord, learnStep, masked, maskedEntity, maskedEvent, maskedSignalValue, maskedStep } from './masking.js';
import { HiddenFields, type RequestMask, readMasks } from './masks.js';
import { type PageRow, paged } from './paged.js';
import { NO_WORKER_FOR_AN_HOUR } from './presence.js';
import { listQuarantined } from './quarantine-sql.js';
import { listChildren, readChildren, readParents } from './relatives-sql.js';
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
    (range) => listRequests(postgres.uncompiled, app, options, range),
  );
  return { items: await shown(app, postgres, items), next };
}

/** The rows as operators may see them. */
export async function shown(app: App, postgres: Postgres, rows: ListedRow[]): Promise<ListedRequest[]> {
  if (rows.length === 0) return [];
  const masks = await readMasks(postgres.uncompiled, await HiddenFields.read(postgres, app), rows);
  return Promise.all(rows.map((row, index) => toListed(app, row, masks[index] as RequestMask)));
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

async function requireRow(app: App, postgres: Postgres, identity: Identity): Promise<ListedRow> {
  const [row] = await listRequests(postgres.uncompiled, app, identity, { before: undefined, limit: 1 });
  if (row) return row;
  const [known] = await findRequests(postgres, app, [identity]);
  // This throws for a result that has expired.
  if (known) toRecord(known);
  throw notFound();
}

export async function children(
  app: App,
  postgres: Postgres,
  identity: Identity,
  { status, limit, cursor }: ChildFilter & PageOptions,
): Promise<Page<Relative>> {
  const { seq } = await requireRow(app, postgres, identity);
  // Children come in the order of their statuses, which no index has, so the cursor counts them.
  return paged<Relative & PageRow & { number: string }>(
    { limit, cursor },
    ({ number }) => number,
    ({ before = '0', limit }) => listChildren(postgres.uncompiled, seq, { status, after: before, limit }),
  ).then(({ items, next }) => ({ items: items.map(({ fits, number, ...child }) => child), next }));
}

export async function history(app: App, postgres: Postgres, identity: Identity): Promise<History> {
  const row = await requireRow(app, postgres, identity);
  const hidden = await HiddenFields.read(postgres, app);
  const [input, storedSteps, noted, events, signals, parents, children, masks] = await Promise.all([
    readInput(postgres, row.seq),
    readSteps(postgres, [row.seq]),
    readHistory(postgres, row.seq),
    readEvents(postgres, app.name, row.seq),
    readSignals(postgres, app.name, identity),
    readParents(postgres, row.seq),
    readChildren(postgres.uncompiled, row.seq),
    readMasks(postgres.uncompiled, hidden, [row]),
  ]);
  const [requestMask] = masks as [RequestMask];
  const { mask } = requestMask;
  const steps = storedSteps.map((step) => toStep(app.name, identity, step));
  for (const step of steps) learnStep(mask, step);
  for (const { name, value } of signals) mask.learn(JSON.parse(value), mask.names.includes(name));
  for (const { type, data } of events) if (type !== REQUEST_FINISHED) mask.learn(data);
  const request = await toListed(app, row, requestMask);
  // The first and the last entry follow from the record, and so cost no write. A cancel is an action, and is noted already.
  const implied = (event: HistoryEntry['event'], at: Date): HistoryEntry => ({
    at,
    event,
    detail: null,
    actor: null,
    note: null,
  });
  const timeline = [implied('accepted', request.createdAt), ...noted.map((entry) => maskedEntry(entry, mask))];
  if (request.final && request.status !== 'cancelled') timeline.push(implied(request.status, request.finishedAt));
  return {
    request,
    // It was read before the rest, so it is never newer than anything that is shown with it.
    revision: request.revision,
    waiting: await whyWaiting(postgres, app, row.seq, request, storedSteps),
    input: mask.value(JSON.parse(input ?? 'null')),
    steps: steps.map((step) => maskedStep(step, mask)),
    events: events.map((event) => maskedEvent(event, mask)),
    signals: { items: signals.map((signal) => toSignal(signal, mask, hidden)), total: signals[0]?.total ?? 0 },
    parents,
    children,
    timeline,
  };
}

function toSignal(signal: SignalRow, ofRequest: Mask, hidden: HiddenFields): SignalRecord {
  const { signalId, name, value, at, consumedBy } = signal;
  // A signal that came before its request may have named another workflow.
  const named = hidden.maskFor(signal.command);
  const shownValue = maskedSignalValue(name, JSON.parse(value), named.hidesAll ? named : ofRequest);
  return { signalId, name, value: shownValue, at: new Date(at), consumedBy };
}

/** The detail of these entries may hold what the user's code has thrown or returned. All others are Onceward's own. */
function maskedEntry(entry: HistoryEntry, mask: Mask): HistoryEntry {
  const { event, detail } = entry;
  const isUsers = event === 'failed' || event === 'parked' || (event === 'resolved' && detail?.includes('corrected'));
  return isUsers && detail !== null && detail !== NO_WORKER_FOR_AN_HOUR
    ? { ...entry, detail: mask.text(detail) }
    : entry;
}

async function toListed(app: App, row: ListedRow, requestMask: RequestMask): Promise<ListedRequest> {
  const { scope, lastError, revision, begun, activity } = row;
  const { mask } = requestMask;
  const kept = JSON.parse(row.kept ?? 'null');
  const record = toRecord(row);
  learnRecord(mask, record);
  return {
    ...masked(record, mask),
    scope,
    entity: await maskedEntity(app, row, requestMask),
    lastError: lastError === null || lastError === NO_WORKER_FOR_AN_HOUR ? lastError : mask.text(lastError),
    revision,
    begun,
    kept: kept && { ...kept, at: new Date(kept.at) },
    activity,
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
