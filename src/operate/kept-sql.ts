import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';

/** The actor under which a call's own late answer is recorded. */
export const LATE_ANSWER = 'a late answer';

/**
 * SQL for the decision that keeps a row of `pending_now_2` parked, as JSON, or null. Whatever else parks a request adds
 * to its history, so one that is parked straight after a resolve was kept so on purpose, by whichever release.
 * A guard is the exception: it counts as parked once its lease ends, with no entry, and it cannot be kept.
 */
export function keptOf(row: string): string {
  return `case when ${row}.status = 'parked' and ${row}.begun and ${row}.if_lost is null then (
    select case when event = 'resolved' then json_build_object('at', ${asMs('at')}, 'actor', actor, 'note', note) end
    from onceward.history
    where seq = ${row}.seq and event not in ('event_skipped', 'cancel_repeated') and actor is distinct from '${LATE_ANSWER}'
    order by id desc limit 1) end`;
}

export async function isKept(on: Queryable, seq: string): Promise<boolean> {
  const text = `select from onceward.pending_now_2 p where seq = $1 and ${keptOf('p')} is not null`;
  return (await queryRows(on, text, [seq])).length > 0;
}
