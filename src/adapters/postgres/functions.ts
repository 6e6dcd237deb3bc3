import { hash } from 'node:crypto';

/** A function in the schema `onceward`. Its text lives beside the feature that calls it, and `migrate` installs it. */
export interface SqlFunction {
  /** The name to call it by, with its schema and its version. */
  readonly name: string;
  readonly createStatement: string;
  /** What `migrate` installs instead, under the same name, once `keys` and `finished` are distributed by Citus. */
  readonly distributedStatement?: string;
}

const BY_INDEX = 'set enable_seqscan = off set enable_bitmapscan = off set jit = off';

// Citus needs a statement's values to plan it. By default it would also lock whole shards for a write to several,
// open many connections to each node, and keep SET LOCAL from them.
const DISTRIBUTED = `
set plan_cache_mode = force_custom_plan ${BY_INDEX} set citus.all_modifications_commutative = on
set citus.max_adaptive_executor_pool_size = 1 set citus.propagate_set_commands = 'local'`;

/**
 * `definition` is all that follows the name in CREATE FUNCTION. The version is a hash of it, so an edit makes a new
 * function, and a release that is still running keeps the one that it was written for.
 * `distributed` takes its place on Citus. Callers need not know which they get, so running processes follow the change.
 */
export function sqlFunction(baseName: string, definition: string, distributed?: string): SqlFunction {
  const onCitus = distributed ? distributed + DISTRIBUTED : '';
  const name = `onceward.${baseName}_${hash('sha256', definition + onCitus).slice(0, 8)}`;
  return {
    name,
    createStatement: `create function ${name}${definition}`,
    ...(onCitus && { distributedStatement: `create or replace function ${name}${onCitus}` }),
  };
}

/**
 * A function for statements that every request passes through. Planning them costs more than running them, and a
 * function keeps its plans behind a pooler, where a prepared statement cannot. The statistics of a queue are always
 * stale, so the plans are held to indexes. These settings end with each call, and never reach the user's SQL.
 */
export function indexedFunction(baseName: string, definition: string, distributed?: string): SqlFunction {
  return sqlFunction(baseName, `${definition}\nset plan_cache_mode = force_generic_plan ${BY_INDEX}`, distributed);
}

/** Declares a function whose two forms differ in a few places, or only in their settings. */
export function inBothForms(baseName: string, define: (distributed: boolean) => string): SqlFunction {
  return indexedFunction(baseName, define(false), define(true));
}

/** Raises unless a write matched as many rows as it should. COMMIT is sent along with the write, so only an error stops it. */
export const expectRows = sqlFunction(
  'expect_rows',
  `(actual bigint, expected bigint) returns void language plpgsql as $$
begin
  if actual <> expected then
    raise exception 'A guarded write matched % of % rows', actual, expected using errcode = 'OW001';
  end if;
end
$$`,
);
