import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';
import { OncewardError } from '../request/errors.js';
import { isGuard } from '../request/identity.js';
import type { PendingRequest } from '../request/stored.js';
import type { LockedRequest } from './locked-request.js';

export function cannotMove(why: string): OncewardError {
  return new OncewardError('NOT_APPLICABLE', `The request ${why}, so it cannot be rescheduled.`);
}

export function requireMovable({ request, steps }: LockedRequest): PendingRequest {
  if (!request) throw cannotMove('is final');
  if (isGuard(request)) throw cannotMove('is a guard');
  if (request.status !== 'queued') throw cannotMove(`is ${request.status}`);
  if (steps.length > 0) throw cannotMove('has begun its steps');
  return request;
}

// A request that is put off becomes what it would be had it been submitted with that time: it leaves its line and any
// throttle's wait, and a workflow's `now` is fixed afresh. The new fence drops whatever a worker has yet to store for it.
const PUT_OFF = `
  update onceward.pending
  set ready_at = $2, due_at = $2, place = null, delayed = true, throttled_by = null, workflow_state = null,
    fence = gen_random_uuid()
  where seq = $1 and $2 > statement_timestamp() returning 1`;

// A request that is ready already keeps its place, in its line and in a throttle's wait.
const MAKE_READY = `
  update onceward.pending
  set ready_at = least(ready_at, now()), due_at = case when throttled_by is null then least(ready_at, now()) end,
    place = coalesce(place, nextval('onceward.arrival')), fence = gen_random_uuid()
  where seq = $1`;

/** The caller holds the request's row lock. */
export async function moveRequest(transaction: Queryable, { seq }: PendingRequest, runAt: Date): Promise<void> {
  const putOff = await queryRows(transaction, PUT_OFF, [seq, runAt.toISOString()]);
  if (putOff.length === 0) await queryRows(transaction, MAKE_READY, [seq]);
}
