import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { ParkReason, Status } from '../request/record.js';
import { finishedAmong } from '../results/distributed-sql.js';

/**
 * SQL for the revision of a row that has `seq`, `status` and `fence`. It is derived from what every release writes,
 * so no request pays for it, and a change by an older process counts too. A lease's renewal touches none of its parts.
 * It begins with the id of the last history entry, which tells a refusal where the news starts.
 */
export function revisionOf(row: string): string {
  return `(select coalesce(max(id), 0) from onceward.history where seq = ${row}.seq) || '-' ||
    left(encode(sha256(convert_to(concat_ws(' ', ${row}.seq, ${row}.status, ${row}.fence, (
      select count(*) || ' ' || (date_part('epoch', max(written_at)) * 1e6)::bigint
      from onceward.steps where seq = ${row}.seq)), 'UTF8')), 'hex'), 12)`;
}

interface CurrentRevision {
  revision: string;
  status: Status;
  reason: ParkReason | null;
}

/** Gives `undefined` for a request that has been purged. */
export async function readRevision(on: Queryable, seq: string): Promise<CurrentRevision | undefined> {
  const [row] = await queryRows<CurrentRevision>(
    on,
    `select ${revisionOf('request')} as revision, status, reason from (
       select seq, status, reason, fence from onceward.pending_now_2 where seq = $1
       union all select seq, status, null, null from ${finishedAmong('select $1::bigint')}) request`,
    [seq],
  );
  return row;
}
