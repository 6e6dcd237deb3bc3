import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import { olderWorkers } from '../execute/older-workers-sql.js';

/**
 * Takes up to `_limit` supersessions, locks up to `_limit` requests that they replace, and notes in the history of each
 * what replaced it. It waits for no lock. Where a request is locked or claimed, and so may or may not begin, its line's
 * last supersession is put back, behind the others.
 */
export const takeSupersessionsFunction = indexedFunction(
  'take_supersessions',
  `(_app text, _limit integer, out seqs bigint[], out more boolean, out "olderWorker" text) language plpgsql as $$
declare
  _ids bigint[];
  _last record;
  _successor text;
  _earlier bigint[];
  _locked bigint[];
  _kept integer := 0;
begin
  seqs := '{}';
  more := false;
  if not exists (select from onceward.supersessions where app = _app) then return; end if;
  select name into "olderWorker" from ${olderWorkers('_app')} limit 1;
  if "olderWorker" is not null then return; end if;
  _ids := array(select id from onceward.supersessions where app = _app order by id limit _limit for update skip locked);
  for _last in
    with taken as (delete from onceward.supersessions where app = _app and id = any(_ids) returning *)
    select distinct on (line, command) * from taken order by line, command, seq desc
  loop
    with unfinished as materialized (
      select seq, command, request_id, begun from onceward.pending where line = _last.line
    ), latest as (
      select seq, request_id from unfinished where command = _last.command
      union all select _last.seq, _last.request_id order by 1 desc limit 1)
    select request_id, array(
      select seq from unfinished where command = _last.command and seq < latest.seq and not begun)
    into _successor, _earlier from latest;
    continue when cardinality(_earlier) = 0;
    _locked := array(
      select seq from onceward.pending where seq = any(_earlier) and status <> 'running' and not begun
      order by seq limit _limit - cardinality(seqs) for update skip locked);
    seqs := seqs || _locked;
    insert into onceward.history (seq, event, detail) select unnest(_locked), 'cancelled', 'superseded by ' || _successor;
    continue when cardinality(_locked) = cardinality(_earlier);
    _kept := _kept + 1;
    insert into onceward.supersessions (app, seq, line, command, request_id, noted_at)
    values (_app, _last.seq, _last.line, _last.command, _last.request_id, _last.noted_at);
  end loop;
  more := cardinality(seqs) = _limit or (cardinality(_ids) = _limit and _kept < _limit);
end
$$`,
);

export interface TakenSupersessions {
  /** The requests that the caller must cancel in the same transaction. */
  seqs: string[];
  more: boolean;
  /** A live worker of a release that would run a superseded request. Nothing is taken while there is one. */
  olderWorker: string | null;
}

export async function takeSupersessions(
  transaction: Queryable,
  app: string,
  limit: number,
): Promise<TakenSupersessions> {
  const text = `select to_json(seqs::text[]) as seqs, more, "olderWorker" from ${takeSupersessionsFunction.name}($1, $2)`;
  const [row] = (await queryRows(transaction, text, [app, limit])) as [
    Omit<TakenSupersessions, 'seqs'> & { seqs: string },
  ];
  return { ...row, seqs: JSON.parse(row.seqs) };
}
