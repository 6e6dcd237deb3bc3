import type { Queryable } from '../adapters/postgres/driver.js';
import { sqlFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { StepRecord } from '../define/admin.js';

// Describes in a user's words what a commit does, by comparing the rows before and after it. It does not depend on the
// text of any statement.

interface RowState {
  key: string;
  /** The name of the step or the signal. For a request, it is the kind of step at which it is suspended, or `turn`. */
  name: string | null;
  kind: 'request' | 'sent-signal' | StepRecord['kind'];
  /** A request's status or a step's state, except that a wait may also be `cancelled` or `timed-out`. */
  state: string;
  /** A value that changes with each write to the row. */
  version: string;
  attempts: number;
  scope: string;
  requestId: string;
  command: string;
}

export type Snapshot = Map<string, RowState>;

// A wait for children that was cancelled has its outcome while it is still waiting for those that had begun.
const READ_SNAPSHOT = `
  select concat_ws(' ', seq, step) as key, name, kind, state, version, attempts, scope, request_id as "requestId", command
  from (
    select seq, null as step, case when throttled_by is not null then 'turn'
        else (select kind from onceward.steps where (seq, name) = (p.seq, suspended_on)) end as name,
      'request' as kind, status as state, fence::text as version, attempts
    from onceward.pending p
    union all select seq, null, null, 'request', status, '', attempts from onceward.finished
    union all select seq, name, name, kind, case
        when state = 'waiting' and outcome is not null then 'cancelled'
        when kind = 'signal' and outcome = '{"kind":"timeout"}' then 'timed-out' else state end, sends::text, 0
      from onceward.steps
    order by seq, step nulls first
  ) facts join onceward.keys using (seq)
  union all select 'signal ' || arrival, name, 'sent-signal', 'stored', '', 0, scope, request_id, command
  from onceward.signals`;

export const snapshotFunction = sqlFunction(
  'kit_snapshot',
  `(_only_if_written boolean) returns json language plpgsql as $$
begin
  if _only_if_written and pg_current_xact_id_if_assigned() is null then return null; end if;
  return (select coalesce(json_agg(snapshot), '[]') from (${READ_SNAPSHOT}) snapshot);
end
$$`,
);

/** Given the snapshot from before a transaction, it gives that one again if the transaction has written nothing. */
export async function readSnapshot(on: Queryable, before?: Snapshot): Promise<Snapshot> {
  const text = `select ${snapshotFunction.name}(${before !== undefined})::text as rows`;
  const [read] = await queryRows<{ rows: string | null }>(on, text);
  if (before && !read?.rows) return before;
  return new Map((JSON.parse(read?.rows ?? '[]') as RowState[]).map((row) => [row.key, row]));
}

/** The two boundaries around one change. */
export type Boundaries = [before: string, after: string];

export interface RequestClassifier {
  isUnderTest(request: { scope: string; requestId: string }): boolean;
  isWorkflow(command: string): boolean;
}

function around(change: string): Boundaries {
  return [`before ${change}`, `after ${change}`];
}

function waitBoundaries({ kind, state, name }: RowState, old: RowState | undefined): Boundaries | undefined {
  if (kind === 'children') {
    if (state === 'cancelled') return around(`the wait "${name}" was cancelled`);
    if (old) return around(`the parent was woken at "${name}"`);
    return state === 'rejected' ? undefined : around(`the children of "${name}" were recorded`);
  }
  if (state === 'waiting') return around(`the request was suspended at "${name}"`);
  if (state === 'rejected') return old && around(`the wait "${name}" was cancelled`);
  if (state === 'timed-out') return around(`the wait "${name}" timed out`);
  return around(kind === 'sleep' ? `the sleep "${name}" ended` : `the wait "${name}" took its signal`);
}

function stepBoundaries({ kind, state, name: step }: RowState, old: RowState | undefined): Boundaries | undefined {
  const name = `the ${kind === 'call' ? 'call' : 'step'} "${step}"`;
  // These states are stored with the next write, which has its own boundaries.
  if (state === 'rejected' || state === 'abandoned') return undefined;
  if (kind !== 'call') return [`after ${name} ran, before it was committed`, `after ${name} was committed`];
  if (state === 'not_sent') {
    return [`after ${name} failed unsent, before that was recorded`, `after ${name} was recorded as not sent`];
  }
  if (state === 'in_doubt') {
    const make = old ? 'repeat' : 'make';
    return [
      `before the intent to ${make} ${name} was recorded`,
      `after the intent to ${make} ${name} was recorded, before it was sent`,
    ];
  }
  return [`after ${name} was sent, before its answer was recorded`, `after the answer to ${name} was recorded`];
}

function requestBoundaries(
  row: RowState,
  old: RowState | undefined,
  classifier: RequestClassifier,
): Boundaries | undefined {
  // A child request is accepted by a commit of its parent, so its acceptance has no boundaries of its own.
  if (!old && !classifier.isUnderTest(row)) return undefined;
  if (!old) return ['before the request was accepted', 'after the request was accepted, before the caller heard'];
  switch (row.state) {
    case 'running':
      // When a parent looks at its children by itself depends on real time, so not every run would come here.
      if (old.name === 'children') return undefined;
      // Other commands are claimed only now and then, and do nothing between the claim and their one commit.
      if (!classifier.isWorkflow(row.command)) return undefined;
      return ['before a worker claimed the request', 'after a worker claimed the request, before the handler began'];
    case 'queued':
      // Whether a handler is tried before it waits for a turn depends on real time, but a workflow always is.
      if (row.name === 'turn' && classifier.isWorkflow(row.command))
        return around('the request began to wait for a turn');
      // Suspending and waking are named after the wait.
      if (row.name !== null || old.name !== null) return undefined;
      if (row.attempts > old.attempts) {
        return ['after an attempt failed, before that was recorded', 'after a failed attempt was recorded'];
      }
      return ['after the request was put off, before that was recorded', 'after the request was recorded as put off'];
    case 'parked':
      return ['after the last attempt, before the request was parked', 'after the request was parked'];
    case 'cancelled':
      return around('the request was cancelled');
    default: {
      const outcome = row.state === 'succeeded' ? 'result' : 'rejection';
      return [
        `after the handler ran, before its ${outcome} was committed`,
        `after the ${outcome} was committed, before the caller heard`,
      ];
    }
  }
}

function boundariesOf(row: RowState, old: RowState | undefined, classifier: RequestClassifier): Boundaries | undefined {
  switch (row.kind) {
    case 'request':
      return requestBoundaries(row, old, classifier);
    case 'sent-signal':
      return around(`the signal "${row.name}" was stored`);
    case 'progress':
      return row.state === 'done' ? around(`the progress "${row.name}" was recorded`) : undefined;
    case 'transaction':
    case 'call':
      return stepBoundaries(row, old);
    default:
      return row.state === 'abandoned' ? undefined : waitBoundaries(row, old);
  }
}

/**
 * Names the boundaries of each change that a commit makes. There are none for a commit that moves no request on, such
 * as a sweep or a lease's renewal.
 */
export function describeCommit(before: Snapshot, after: Snapshot, classifier: RequestClassifier): Boundaries[] {
  return [...after].flatMap(([key, row]): Boundaries[] => {
    const old = before.get(key);
    if (old?.state === row.state && old.version === row.version) return [];
    const boundaries = boundariesOf(row, old, classifier);
    if (!boundaries) return [];
    const where = classifier.isUnderTest(row) ? '' : `in "${row.command}", `;
    return [[where + boundaries[0], where + boundaries[1]]];
  });
}
