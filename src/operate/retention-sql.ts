import { RESULTS_LOCK } from '../accept/children-sql.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import type { SqlFunction } from '../adapters/postgres/functions.js';
import { inBothForms, sqlFunction } from '../adapters/postgres/functions.js';
import { inMs, queryRows } from '../adapters/postgres/sql.js';
import { keyOf } from '../results/distributed-sql.js';

/** Removes up to `limit` rows that are older than `ageMs`. Locked rows are skipped, so any number may run at once. */
export type Purge = (on: Queryable, app: string, ageMs: number, limit: number) => Promise<number>;

const CUTOFF = inMs('-$2');

/** `afterwards` is SQL that may use aggregates of the rows in `gone`. */
function purge(deletions: string, afterwards = 'null'): Purge {
  return async (on, app, ageMs, limit) => {
    const text = `with ${deletions} select count(*)::int as count, ${afterwards} from gone`;
    return (await queryRows<{ count: number }>(on, text, [app, ageMs, limit]))[0]?.count ?? 0;
  };
}

function purgeBy({ name }: SqlFunction): Purge {
  return async (on, app, ageMs, limit) =>
    (await queryRows<{ count: number }>(on, `select ${name}($1, $2, $3) as count`, [app, ageMs, limit]))[0]?.count ?? 0;
}

const PURGE = '(_app text, _age_ms float8, _limit integer) returns integer language plpgsql';

/** A function that runs the same statement as `purge` does, and plans it each time as that does. */
const asFunction = (deletions: string): string => `${PURGE} as $$
declare
  _count integer;
begin
  with ${deletions} select count(*) into _count from gone;
  return _count;
end
$$ set plan_cache_mode = force_custom_plan`;

// A ctid repeats across the shards of a distributed table, so the forms for Citus match rows by their keys.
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

const REST_OF_GONE = `
  steps as (delete from onceward.steps where seq = ${GONE}),
  history as (delete from onceward.history where seq = ${GONE}),
  children as (delete from onceward.children where parent_seq = ${GONE}),
  signals as (delete from onceward.signals where ctid = any(array(
    select s.ctid from gone cross join lateral (
      select ctid from onceward.signals where (app, request_id, scope) = ($1, gone.request_id, gone.scope) offset 0) s))),
  delivered as (delete from onceward.events where seq = ${GONE} and ${UNDELIVERED} is null),
  undelivered as (update onceward.events set orphaned = true where seq = ${GONE} and ${UNDELIVERED})`;

/** A child's result is kept while its parent is unfinished. An event that a sink has yet to take outlives its request. */
export const purgeResultsFunction = sqlFunction(
  'purge_results',
  asFunction(`
    gone as (${oldest('finished', 'seq, scope, request_id', `finished_at < ${CUTOFF} and ${AWAITED} is null order by finished_at`)}),
    tombstoned as (update onceward.keys set expired_at = now() where ${KEYS_OF_GONE}), ${REST_OF_GONE}`),
  `${PURGE} as $$
declare
  _cutoff timestamptz := ${CUTOFF};
  _from timestamptz := '-infinity';
  _after bigint := 0;
  _row record;
  _seqs bigint[] := '{}';
  _scopes text[];
  _ids text[];
begin
  perform pg_advisory_xact_lock(${RESULTS_LOCK});
  <<pages>> loop
    for _row in
      select seq, scope, request_id, finished_at from onceward.finished
      where app = _app and finished_at >= _from and finished_at < _cutoff and (finished_at > _from or seq > _after)
      order by finished_at, seq limit _limit
    loop
      _from := _row.finished_at;
      _after := _row.seq;
      continue when (select ${AWAITED} from (select _row.seq) as p (seq));
      _seqs := _seqs || _row.seq;
      _scopes := _scopes || _row.scope;
      _ids := _ids || _row.request_id;
      exit pages when cardinality(_seqs) = _limit;
    end loop;
    exit when not found;
  end loop;
  if _ids is null then return 0; end if;
  delete from onceward.finished where seq = any(_seqs);
  update onceward.keys set expired_at = now() where app = _app and request_id = any(_ids) and seq = any(_seqs);
  with gone as (select * from unnest(_seqs, _scopes, _ids) as given (seq, scope, request_id)), ${REST_OF_GONE}
  select count(*) into _after from gone;
  return cardinality(_seqs);
end
$$`,
);
export const purgeResults = purgeBy(purgeResultsFunction);

/** Signals go with their request's result. This is for those whose request never came, or had expired already. */
export const purgeStraySignals = purge(`
  gone as materialized (
    select ctid, coalesce((
      select expired_at is null from ${keyOf('s.app', 's.scope', 's.request_id')}
    ), false) as needed
    from onceward.signals s where app = $1 and kept_at < ${CUTOFF} limit $3 for update skip locked),
  kept as (update onceward.signals set kept_at = now() where ctid = any(array(select ctid from gone where needed))),
  removed as (delete from onceward.signals where ctid = any(array(select ctid from gone where not needed)))`);

export const purgeTombstonesFunction = sqlFunction(
  'purge_tombstones',
  asFunction(`gone as (${oldest('keys', '1', `expired_at < ${CUTOFF} order by expired_at`)})`),
  `${PURGE} as $$
declare
  _cutoff timestamptz := ${CUTOFF};
  _seqs bigint[];
  _ids text[];
  _count integer;
begin
  -- Two deletes of the same rows on several nodes could deadlock.
  perform pg_advisory_xact_lock(${RESULTS_LOCK});
  select array_agg(seq), array_agg(request_id) into _seqs, _ids from (
    select seq, request_id from onceward.keys where app = _app and expired_at < _cutoff order by expired_at limit _limit) old;
  if _ids is null then return 0; end if;
  delete from onceward.keys where app = _app and request_id = any(_ids) and seq = any(_seqs);
  get diagnostics _count = row_count;
  return _count;
end
$$`,
);
export const purgeTombstones = purgeBy(purgeTombstonesFunction);

export const deleteKeysFunction = inBothForms(
  'delete_keys',
  () => `(_app text, _seqs bigint[], _ids text[]) returns void language plpgsql strict as $$
begin
  delete from onceward.keys where app = _app and request_id = any(_ids) and seq = any(_seqs);
end
$$`,
);

const FREED = `(select status from onceward.pending_now_2 where seq = p.seq) = 'queued'`;

/** A freed guard is no work, only a fingerprint that waits for a retry. */
export const purgeFreedGuards = purge(
  `gone as (${oldest('pending', 'seq, request_id', `if_lost is not null and ready_at < ${CUTOFF} and ${FREED}`)}),
   history as (delete from onceward.history where seq = ${GONE})`,
  `${deleteKeysFunction.name}($1, array_agg(seq), array_agg(request_id))`,
);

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
