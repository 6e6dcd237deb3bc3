import type { Queryable } from '../adapters/postgres/driver.js';
import type { HistoryEntry, Precondition, Signature } from '../define/admin.js';
import type { App } from '../define/app.js';
import { insertEvents } from '../events/events-sql.js';
import type { StoredStep } from '../execute/workflow/step.js';
import { readSteps } from '../execute/workflow/steps-sql.js';
import { readSuspendedOn } from '../execute/workflow/waits-sql.js';
import { notFound } from '../request/errors.js';
import type { Identity } from '../request/identity.js';
import type { PendingRequest } from '../request/stored.js';
import { findRequests } from '../results/find-sql.js';
import type { Change, Reschedule } from '../settle/change.js';
import { contributionOf, eventsOf } from '../settle/change.js';
import { writeChanges } from '../settle/changes-sql.js';
import { lockRequests } from '../settle/lines-sql.js';
import { reschedule } from '../settle/rules.js';
import { noteAction } from './history-sql.js';
import { requireRevision } from './revision.js';

/** How long an action waits for a request, which is locked while a handler or a step of it runs, or one just ahead of it. */
export const LOCK_TIMEOUT_MS = 3000;

/** A request under its row lock, for a change from outside. Its steps were read after the lock, so they are all there. */
export interface LockedRequest {
  seq: string;
  /** `undefined` if it is final. */
  request: PendingRequest | undefined;
  steps: StoredStep[];
  /** The wait at which a workflow stands. One that a change of its code has left behind does not count. */
  wait: StoredStep | undefined;
}

/** Refuses a request that has changed since `ifRevision`, if that is given. */
export async function lockRequest(
  transaction: Queryable,
  app: App,
  identity: Identity,
  { ifRevision }: Precondition = {},
): Promise<LockedRequest> {
  const [known] = await findRequests(transaction, app, [identity]);
  if (!known) throw notFound();
  const [request] = await lockRequests(transaction, [known.seq]);
  await requireRevision(transaction, known.seq, ifRevision);
  const steps = request ? await readSteps(transaction, [known.seq]) : [];
  return { seq: known.seq, request, steps, wait: await currentWait(transaction, known.seq, steps) };
}

/** A step that a deploy has added ahead of a wait is recorded after it, so the wait need not be the last step. */
async function currentWait(transaction: Queryable, seq: string, steps: StoredStep[]): Promise<StoredStep | undefined> {
  const waits = steps.filter(({ state }) => state === 'waiting');
  if (waits.length === 0) return undefined;
  const current = (await readSuspendedOn(transaction, seq)) ?? steps.at(-1)?.name;
  return waits.find(({ name }) => name === current);
}

/** Writes the changes and who made them. The new fence ends any attempt that is under way. */
export async function writeAction(
  transaction: Queryable,
  app: App,
  changes: Change[],
  event: HistoryEntry['event'],
  signature: Signature,
  detail?: string,
): Promise<void> {
  await writeChanges(transaction, changes);
  const events = eventsOf(
    app,
    changes.map((change) => contributionOf(change)),
  );
  if (events.length > 0) await transaction.query(insertEvents(app.name, events));
  await noteAction(
    transaction,
    changes.map(({ request }) => request.seq),
    event,
    signature,
    detail,
  );
}

/** Makes the request ready now, with a fresh set of attempts if it was parked. */
export function resume(request: PendingRequest): Reschedule {
  return reschedule(request, request.status === 'parked' ? { attempts: 0, crashes: 0 } : {});
}
