import type { Queryable } from '../adapters/postgres/driver.js';
import { indexedFunction } from '../adapters/postgres/functions.js';
import type { Session } from '../adapters/postgres/session.js';
import { plainArray, queryRows, statement } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import { olderWorkers } from '../execute/older-workers-sql.js';
import type { PendingRequest } from '../request/stored.js';
import type { Change } from '../settle/change.js';
import type { SupersedeChecks } from '../settle/settler.js';

/**
 * Gives those of `_seqs` that a supersession is about to cancel. A request that committed after a later one has only its
 * own supersession, which then cancels it in favour of that one.
 */
export const findSupersededFunction = indexedFunction(
  'find_superseded',
  `(_app text, _seqs bigint[]) returns setof bigint language plpgsql stable as $$
declare
  _request record;
  _latest bigint;
begin
  for _request in select seq, line, command from onceward.pending where seq = any(_seqs) loop
    select max(seq) into _latest from onceward.supersessions where line = _request.line and command = _request.command;
    continue when _latest is null;
    if exists (select from ${olderWorkers('_app')}) then return; end if;
    if _latest > _request.seq or exists (
      select from (select seq, command from onceward.pending where line = _request.line offset 0) other
      where seq > _request.seq and command = _request.command)
    then return next _request.seq; end if;
  end loop;
end
$$`,
);

/** It gives `undefined` for an app in which no command has `supersedes`. */
export function supersedeChecksOf(app: App): SupersedeChecks | undefined {
  if (![...app.commands.values()].some(({ supersedes }) => supersedes)) return undefined;
  return {
    mark: (session, read) => markSuperseded(session, app, read),
    noteLate: (session, changes) => noteLateSupersessions(session, app, changes),
  };
}

async function markSuperseded(transaction: Queryable, app: App, read: PendingRequest[]): Promise<boolean> {
  const unbegun = read.filter(
    ({ command, status, begun }) => status === 'queued' && !begun && app.commands.get(command)?.supersedes,
  );
  if (unbegun.length === 0) return false;
  const text = `select seq from ${findSupersededFunction.name}($1, $2) seq`;
  const rows = await queryRows<{ seq: string }>(transaction, text, [app.name, plainArray(unbegun, ({ seq }) => seq)]);
  const seqs = new Set(rows.map(({ seq }) => seq));
  for (const request of unbegun) request.superseded = seqs.has(request.seq);
  return seqs.size > 0;
}

function noteLateSupersessions(session: Session, app: App, changes: Change[]): void {
  const seqs = changes
    .filter((change) => change.kind === 'reschedule' && change.joins && change.joins.entity !== null)
    .flatMap(({ request }) => (app.commands.get(request.command)?.supersedes ? request.seq : []));
  if (seqs.length === 0) return;
  const text = `insert into onceward.supersessions (app, seq, line, command, request_id)
    select app, seq, line, command, request_id from onceward.pending where seq = any($1::bigint[])`;
  session.send(statement(text, [seqs]));
}
