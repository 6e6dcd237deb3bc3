import { indexedFunction, sqlFunction } from '../adapters/postgres/functions.js';

// Every read of `keys` or `finished` that is joined to another table goes through these, since Citus refuses such joins.
// It also has no snapshot across nodes: a commit shows on the coordinator first, and on each node a moment later.
// So they never report a row as missing until the commits that the coordinator has decided have reached its node.

const COMMITS_DEADLINE = '1 s';
// CANNOT_CONNECT_NOW, which callers are told as UNAVAILABLE.
const NODE_BEHIND = '57P03';

const AWAIT_COMMITS = '(_table regclass, _column text, _values anyarray) returns void language plpgsql';

/** Waits for those commits, on the nodes that hold these values of a table's distribution column. */
export const awaitCommitsFunction = sqlFunction(
  'await_commits',
  `${AWAIT_COMMITS} as $$ begin end $$`,
  `${AWAIT_COMMITS} as $$
declare
  _value text;
  _prepared text[];
  _awaited text[];
  _deadline timestamptz := clock_timestamp() + interval '${COMMITS_DEADLINE}';
begin
  if not exists (select from pg_dist_partition where logicalrelid = _table) then return; end if;
  for _value in
    select min(value::text) from unnest(_values) as value
    join pg_dist_placement on shardid = get_shard_id_for_distribution_column(_table, value) group by groupid
  loop
    _awaited := null;
    loop
      -- A statement about one value runs whole on that value's node, and so reads the node's own prepared transactions.
      execute format('select array(select gid from pg_prepared_xact()), count(*) from %s where %I = %L and app = %L',
        _table, _column, _value, '') into _prepared;
      _awaited := array(
        select gid from pg_dist_transaction where gid = any(_prepared) and (_awaited is null or gid = any(_awaited)));
      exit when cardinality(_awaited) = 0;
      if clock_timestamp() > _deadline then
        raise exception 'A node has not finished a commit yet' using errcode = '${NODE_BEHIND}';
      end if;
      perform pg_sleep(0.005);
    end loop;
  end loop;
end
$$`,
);

const READ_KEYS = '(_app text, _scopes text[], _ids text[]) returns setof onceward.keys language plpgsql';

/** The keys of these requests, each at least once. */
export const readKeysFunction = indexedFunction(
  'read_keys',
  `${READ_KEYS} stable as $$
begin
  return query select k.* from unnest(_scopes, _ids) as wanted (scope, id) cross join lateral (
    select * from onceward.keys where app = _app and scope = wanted.scope and request_id = wanted.id limit 1) k;
end
$$`,
  `${READ_KEYS} as $$
declare
  _found onceward.keys[];
  _key onceward.keys;
begin
  for _try in 1..2 loop
    _found := '{}';
    for _key in select * from onceward.keys where app = _app and request_id = any(_ids) and scope = any(_scopes) loop
      _found := _found || _key;
    end loop;
    return query select * from unnest(_found) k where (k.scope, k.request_id) in (select * from unnest(_scopes, _ids));
    exit when _try = 2;
    select array_agg(scope), array_agg(id) into _scopes, _ids from (
      select * from unnest(_scopes, _ids) as wanted (scope, id) except select scope, request_id from unnest(_found)) missing;
    exit when _ids is null;
    perform ${awaitCommitsFunction.name}('onceward.keys', 'request_id', _ids);
  end loop;
end
$$`,
);

const READ_FINISHED = `(_seqs bigint[], _with_input boolean, _with_outcome boolean) returns table (
  seq bigint, created_at timestamptz, finished_at timestamptz, attempts integer, status text, scope text,
  request_id text, command text, progress text, input text, outcome text) language plpgsql`;
const FINISHED_ROWS = `select seq, created_at, finished_at, attempts, status, scope, request_id, command, progress,
    case when _with_input then input end as input, case when _with_outcome then outcome end as outcome
  from onceward.finished where seq = any(_seqs)`;

/** The rows of `finished` with these numbers. The caller has seen already that they are not pending. */
export const readFinishedFunction = indexedFunction(
  'read_finished',
  `${READ_FINISHED} stable as $$
#variable_conflict use_column
begin
  return query ${FINISHED_ROWS};
end
$$`,
  `${READ_FINISHED} as $$
#variable_conflict use_column
declare
  _found bigint[];
begin
  for _try in 1..2 loop
    exit when cardinality(_seqs) = 0;
    if _try = 2 then perform ${awaitCommitsFunction.name}('onceward.finished', 'seq', _seqs); end if;
    for seq, created_at, finished_at, attempts, status, scope, request_id, command, progress, input, outcome in
      ${FINISHED_ROWS}
    loop
      _found := _found || seq;
      return next;
    end loop;
    _seqs := array(select unnest(_seqs) except select unnest(_found));
  end loop;
end
$$`,
);

/** SQL for the keys of requests, as a relation. */
export function keysOf(app: string, scopes: string, ids: string): string {
  return `${readKeysFunction.name}(${app}, ${scopes}, ${ids})`;
}

/** SQL for the key of one request, as a relation. */
export function keyOf(app: string, scope: string, id: string): string {
  return keysOf(app, `array[${scope}]`, `array[${id}]`);
}

/** SQL for the rows of `finished` whose numbers the query `seqs` gives. `large` is the large column to read, if any. */
export function finishedAmong(seqs: string, large?: 'input' | 'outcome'): string {
  const notPending = `array(
    select asked.seq from (${seqs}) as asked (seq)
    where (select true from onceward.pending still where still.seq = asked.seq) is null)`;
  return `${readFinishedFunction.name}(${notPending}, ${large === 'input'}, ${large === 'outcome'})`;
}
