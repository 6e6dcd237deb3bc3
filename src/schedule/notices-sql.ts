import type { Queryable } from '../adapters/postgres/driver.js';
import { inBothForms } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import { decideWaitFunction } from '../execute/workflow/waits-sql.js';
import type { Identity, Line } from '../request/identity.js';
import { keyOf } from '../results/distributed-sql.js';

/** A workflow whose wait is over, and that is now ready to run. */
export interface Woken extends Identity {
  line: Line;
  command: string;
}

/**
 * Acts on up to `_limit` notices. The signal or the child's end behind each has committed, so a workflow that is not
 * suspended now will see it when it looks. A notice whose workflow is locked is kept, since that one may have looked already.
 */
export const deliverNoticesFunction = inBothForms(
  'deliver_notices',
  (
    distributed,
  ) => `(_app text, _limit integer, out delivered integer, out kept integer, out woken json[]) language plpgsql as $$
declare
  _notice record;
  _request record;
begin
  delivered := 0;
  kept := 0;
  for _notice in
    select array_agg(id) as ids, coalesce(n.seq, (
      select k.seq from ${distributed ? keyOf('_app', 'n.scope', 'n.request_id') : 'onceward.keys'} k
      where (k.app, k.request_id, k.scope) = (_app, n.request_id, n.scope))) as seq
    from (select * from onceward.notices where app = _app order by id limit _limit for update skip locked) n
    group by 2 order by min(id)
  loop
    select suspended_on, line, command, scope, request_id into _request
    from onceward.pending where seq = _notice.seq for update skip locked;
    if not found and exists (select from onceward.pending where seq = _notice.seq) then
      kept := kept + 1;
      continue;
    end if;
    delete from onceward.notices where app = _app and id = any(_notice.ids);
    delivered := delivered + cardinality(_notice.ids);
    continue when _request.suspended_on is null;
    continue when not ${decideWaitFunction.name}(_notice.seq, _request.suspended_on);
    update onceward.pending
    set suspended_on = null, throttled_by = null, ready_at = now(), due_at = now(), fence = gen_random_uuid(),
      place = coalesce(place, nextval('onceward.arrival'))
    where seq = _notice.seq;
    woken := woken || json_build_object(
      'line', _request.line::text, 'command', _request.command, 'scope', _request.scope, 'requestId', _request.request_id);
  end loop;
end
$$`,
);

export interface Delivered {
  delivered: number;
  /** How many workflows were locked, so that their notices are still there. */
  kept: number;
  woken: Woken[];
}

// The commit is not waited for. If a crash loses it, the notices come back with it, and any later commit makes it durable.
const DELIVER = `select delivered, kept, array_to_json(woken) as woken, set_config('synchronous_commit', 'off', true)
  from ${deliverNoticesFunction.name}($1, $2)`;

export async function deliverNotices(on: Queryable, app: string, limit: number): Promise<Delivered> {
  const [{ delivered, kept, woken }] = (await queryRows(on, DELIVER, [app, limit])) as [
    Omit<Delivered, 'woken'> & { woken: string | null },
  ];
  return { delivered, kept, woken: JSON.parse(woken ?? '[]') };
}
