import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import { isPaused } from './pauses-sql.js';

/** The key of the index `pending_by_scope`. A statement must also say that `due_at` is not null. */
export const SCOPE_KEY = `(app || ' ' || command || ' ' || scope)`;

// One sweep steps through at most this many scopes, most of which may hold only requests that sleep.
const MOST_STEPS = 1024;
const RECENT_ROWS = 256;

/**
 * Finds the scopes in which a command has due requests. While few are due, it reads them. Under a backlog it steps from
 * one scope to the next in an index, going on from `_after`, so that the size of no scope's backlog matters.
 */
export const dueScopesFunction = indexedFunction(
  'due_scopes',
  `(_app text, _command text, _room integer, _after text, out scopes text[], out "after" text, out "cutShort" boolean)
language plpgsql stable as $$
declare
  _prefix text := _app || ' ' || _command || ' ';
  _key text := _prefix || _after;
  _due_at timestamptz;
  _oldest text[];
  _wrapped boolean := _after is null;
  _complete boolean := false;
begin
  "after" := _after;
  "cutShort" := false;
  scopes := '{}';
  _oldest := array(
    select scope from onceward.pending where app = _app and command = _command and due_at <= now()
    order by due_at limit _room + 1);
  if cardinality(_oldest) = 0 or ${isPaused('_app', '_command', 'chr(10)')} then return; end if;

  if cardinality(_oldest) > _room then
    for _step in 1..${MOST_STEPS} loop
      -- No scope holds a control character, so nothing sorts between a key and that key with one added.
      select ${SCOPE_KEY}, due_at into _key, _due_at from onceward.pending
      where ${SCOPE_KEY} >= coalesce(_key || chr(1), _prefix) and ${SCOPE_KEY} < _app || ' ' || _command || '!'
        and due_at is not null
      order by 1, 2 limit 1;
      _complete := _wrapped and (_key is null or (_key collate "C" > _prefix || _after) is true);
      exit when _complete;
      _wrapped := _wrapped or _key is null;
      continue when _key is null;
      "after" := substr(_key, length(_prefix) + 1);
      if _due_at <= now() and not ${isPaused('_app', '_command', '"after"')} then
        scopes := scopes || "after";
        "cutShort" := cardinality(scopes) >= _room;
        exit when "cutShort";
      end if;
    end loop;
    if _complete or "cutShort" then return; end if;
    -- A whole round takes several sweeps. What has just come due need not wait for it, and nor need the slots.
    _oldest := array(
      select scope from onceward.pending where app = _app and command = _command and due_at <= now()
      order by due_at desc limit ${RECENT_ROWS}) || _oldest;
  end if;
  scopes := scopes || array(
    select name from unnest(_oldest) with ordinality as seen (name, rank) group by name
    having name <> all(scopes) and not ${isPaused('_app', '_command', 'name')} order by min(rank));
end
$$`,
);

export interface DueScopes {
  command: string;
  /** In the order of their turns. None is paused. */
  scopes: string[];
  /** Where the next search goes on. */
  after: string | null;
  /** Whether it stopped at its quota, so that other scopes may have due requests too. */
  cutShort: boolean;
}

export async function findDueScopes(
  on: Queryable,
  app: string,
  quota: ReadonlyMap<string, number>,
  after: ReadonlyMap<string, string | null>,
): Promise<DueScopes[]> {
  const commands = [...quota.keys()];
  const rows = await queryRows<Omit<DueScopes, 'scopes'> & { scopes: string }>(
    on,
    `select command, to_json(scopes) as scopes, found.after, "cutShort"
     from unnest($2::text[], $3::int[], $4::text[]) as asked (command, room, after),
       ${dueScopesFunction.name}($1, command, room, asked.after) found`,
    [app, commands, [...quota.values()], commands.map((command) => after.get(command) ?? null)],
  );
  return rows.map((row) => ({ ...row, scopes: JSON.parse(row.scopes) }));
}
