import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import { HORIZON, IS_READY, pendingCommands } from '../schedule/backlog-sql.js';
import { isPaused } from '../schedule/pauses-sql.js';
import { SCOPE_KEY } from '../schedule/scopes-sql.js';
import { THROTTLED_KEY } from '../schedule/turns-sql.js';

// A throttled request has no due time, and so does not meet this condition.
const COUNTS = `due_at <= ${HORIZON} and ${IS_READY}`;

/** Where some scopes of a command are paused, it reads the stretches of the index between them, and so no paused row. */
export const countReadyFunction = indexedFunction(
  'count_ready',
  `(_app text, _up_to bigint) returns integer language plpgsql stable as $$
declare
  _count integer := 0;
  _command text;
  _prefix text;
  _paused text[];
  _from text;
  _before text;
begin
  foreach _command in array ${pendingCommands('_app')} loop
    continue when ${isPaused('_app', '_command', 'chr(10)')};
    _prefix := _app || ' ' || _command || ' ';
    _paused := array(
      select _prefix || scope from onceward.pauses where app = _app and command in (_command, '') order by scope);
    if cardinality(_paused) = 0 then
      _count := _count + (select count(*) from (
        select from onceward.pending where app = _app and command = _command and ${COUNTS} limit _up_to - _count) ready);
      continue;
    end if;
    _from := _prefix;
    foreach _before in array _paused || (_app || ' ' || _command || '!') loop
      _count := _count + (select count(*) from (
        select from onceward.pending where ${SCOPE_KEY} >= _from and ${SCOPE_KEY} < _before and ${COUNTS}
        order by ${SCOPE_KEY} limit _up_to - _count) ready);
      -- No scope holds a control character, so nothing sorts between a key and that key with one added.
      _from := _before || chr(1);
    end loop;
  end loop;
  return _count;
end
$$`,
);

export interface ReadyCount {
  count: number;
  /** The pauses that are in force, each as its stored command, a space and its stored scope. */
  pauses: Set<string>;
}

/** Counts the requests whose time has come and that are not running, paused or throttled, whatever is ahead of them. */
export async function countReady(on: Queryable, app: string, upTo: number): Promise<ReadyCount> {
  const text = `select ${countReadyFunction.name}($1, $2) as count,
    to_json(array(select command || ' ' || scope from onceward.pauses where app = $1)) as pauses`;
  const [{ count, pauses }] = (await queryRows(on, text, [app, upTo])) as [{ count: number; pauses: string }];
  return { count, pauses: new Set(JSON.parse(pauses)) };
}

export const countByScopeFunction = indexedFunction(
  'count_by_scope',
  `(_app text, _scopes text[], _throttles text[], _up_to bigint) returns integer[] language plpgsql stable as $$
declare
  _commands text[] := ${pendingCommands('_app')};
  _counts integer[] := '{}';
  _count integer;
  _scope text;
  _name text;
  _key text;
begin
  foreach _scope in array _scopes loop
    _count := 0;
    foreach _name in array _commands loop
      _key := _app || ' ' || _name || ' ' || _scope;
      _count := _count + (select count(*) from (
        select from onceward.pending where ${SCOPE_KEY} = _key and ${COUNTS} order by due_at limit _up_to - _count) ready);
    end loop;
    foreach _name in array _throttles loop
      _key := _app || ' ' || _name || ' ' || _scope;
      _count := _count + (select count(*) from (
        select from onceward.pending
        where ${THROTTLED_KEY} >= _key || chr(10) and ${THROTTLED_KEY} < _key || chr(11) and throttled_by is not null
        limit _up_to - _count) throttled);
    end loop;
    _counts := _counts || _count;
  end loop;
  return _counts;
end
$$`,
);

/** Counts each scope's requests whose time has come and that are not running. Those that are paused or throttled count. */
export async function countByScope(
  on: Queryable,
  app: string,
  scopes: string[],
  throttles: string[],
  upTo: number,
): Promise<number[]> {
  const text = `select to_json(${countByScopeFunction.name}($1, $2, $3, $4)) as counts`;
  const [{ counts }] = (await queryRows(on, text, [app, scopes, throttles, upTo])) as [{ counts: string }];
  return JSON.parse(counts);
}
