import type { Queryable } from '../adapters/postgres/driver.js';
import { inMs, queryRows } from '../adapters/postgres/sql.js';

/** Removes up to `limit` rows that are older than `ageMs`. Locked rows are skipped, so any number may run at once. */
export type Purge = (on: Queryable, app: string, ageMs: number, limit: number) => Promise<number>;

const CUTOFF = inMs('-$2');

function purge(deletions: string): Purge {
  return async (on, app, ageMs, limit) => {
    const text = `with ${deletions} select count(*)::int as count from gone`;
    return (await queryRows<{ count: number }>(on, text, [app, ageMs, limit]))[0]?.count ?? 0;
  };
}

const oldest = (table: string, columns: string, condition: string): string =>
  `delete from onceward.${table} where ctid = any(array(
     select ctid from onceward.${table} p where app = $1 and ${condition} limit $3 for update skip locked))
   returning ${columns}`;

const GONE = 'any(array(select seq from gone))';
const KEYS_OF_GONE = `ctid = any(array(
  select (select ctid from onceward.keys k where k.app = $1 and k.scope = gone.scope and k.request_id = gone.request_id)
  from gone))`;
const UNDELIVERED = '(select true from onceward.outbox where event = number limit 1)';

const AWAITED = `(
  select true from onceward.children c
  where c.child_seq = p.seq and c.awaited and (select true from onceward.pending where seq = c.parent_seq) limit 1)`;

/** A child's result is kept while its parent is unfinished. An event that a sink has yet to take outlives its request. */
export const purgeResults = purge(`
  gone as (${oldest('finished', 'seq, scope, request_id', `finished_at < ${CUTOFF} and ${AWAITED} is null order by finished_at`)}),
  tombstoned as (update onceward.keys set expired_at = now() where ${KEYS_OF_GONE}),
  steps as (delete from onceward.steps where seq = ${GONE}),
  history as (delete from onceward.history where seq = ${GONE}),
  children as (delete from onceward.children where parent_seq = ${GONE}),
  signals as (delete from onceward.signals where ctid = any(array(
    select s.ctid from gone cross join lateral (
      select ctid from onceward.signals where (app, request_id, scope) = ($1, gone.request_id, gone.scope) offset 0) s))),
  delivered as (delete from onceward.events where seq = ${GONE} and ${UNDELIVERED} is null),
  undelivered as (update onceward.events set orphaned = true where seq = ${GONE} and ${UNDELIVERED})`);

/** Signals go with their request's result. This is for those whose request never came, or had expired already. */
export const purgeStraySignals = purge(`
  gone as materialized (
    select ctid, coalesce((
      select expired_at is null from onceward.keys k where (k.app, k.request_id, k.scope) = (s.app, s.request_id, s.scope)
    ), false) as needed
    from onceward.signals s where app = $1 and kept_at < ${CUTOFF} limit $3 for update skip locked),
  kept as (update onceward.signals set kept_at = now() where ctid = any(array(select ctid from gone where needed))),
  removed as (delete from onceward.signals where ctid = any(array(select ctid from gone where not needed)))`);

export const purgeTombstones = purge(`gone as (${oldest('keys', '1', `expired_at < ${CUTOFF} order by expired_at`)})`);

const FREED = `(select status from onceward.pending_now_2 where seq = p.seq) = 'queued'`;

/** A freed guard is no work, only a fingerprint that waits for a retry. */
export const purgeFreedGuards = purge(`
  gone as (${oldest('pending', 'seq, scope, request_id', `if_lost is not null and ready_at < ${CUTOFF} and ${FREED}`)}),
  keys as (delete from onceward.keys where ${KEYS_OF_GONE}),
  history as (delete from onceward.history where seq = ${GONE})`);

export const purgeClosedQuarantine = purge(`gone as (${oldest('quarantine', '1', `closed_at < ${CUTOFF}`)})`);
export const purgeWaitingQuarantine = purge(`gone as (${oldest('quarantine', '1', `created_at < ${CUTOFF}`)})`);
export const purgeCounters = purge(`gone as (${oldest('counters', '1', `at < ${CUTOFF}`)})`);
export const purgeBulkActions = purge(`gone as (${oldest('bulk_actions', '1', `created_at < ${CUTOFF}`)})`);
export const purgePauseLog = purge(`gone as (${oldest('pause_log', '1', `at < ${CUTOFF}`)})`);
/** Workers act on these at once. One is left over only if no command has `supersedes` any more. */
export const purgeSupersessions = purge(`gone as (${oldest('supersessions', '1', `noted_at < ${CUTOFF}`)})`);
export const purgeWorkers = purge(`gone as (${oldest('workers', '1', `seen_at < ${CUTOFF}`)})`);

export async function purgeOrphanedEvents(on: Queryable, limit: number): Promise<number> {
  const gone = await queryRows(
    on,
    `delete from onceward.events where number = any(array(
       select number from onceward.events where orphaned and ${UNDELIVERED} is null limit $1 for update skip locked))
     returning 1`,
    [limit],
  );
  return gone.length;
}
