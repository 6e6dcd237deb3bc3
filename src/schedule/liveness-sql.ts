import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Holder } from '../flow/holder.js';

// The first key is "once" in ASCII. Locks with two keys never meet those of lines, which have one.
const lockOf = (holder: string): string => `1869505381, ('x' || ${holder})::bit(32)::int`;
const IS_GONE = `pg_try_advisory_xact_lock(${lockOf('holder')})`;

/** Takes the holder's lock until the session ends, and tells the other workers to look. */
export async function announceHolder(session: Queryable, app: string, holder: Holder): Promise<void> {
  // The keepalive frees the session of a machine that has vanished, long after its lease has ended.
  await session.query({ text: 'set idle_session_timeout = 0; set tcp_keepalives_idle = 120; listen onceward_holders' });
  // The lock is shared, since an earlier session of this holder may not have ended on the server yet.
  await queryRows(session, `select pg_advisory_lock_shared(${lockOf('$1::text')})`, [holder]);
  await queryRows(
    session,
    `insert into onceward.holders (app, holder) values ($1, $2)
     on conflict (app, holder) do update set server_started_at = default returning pg_notify('onceward_holders', '')`,
    [app, holder],
  );
}

export interface Sighting {
  holder: Holder;
  /** Nobody has its lock. */
  gone: boolean;
  /** It last took its lock before Postgres was started. */
  beforeRestart: boolean;
}

export function lookForHolders(session: Queryable, app: string, self: Holder): Promise<Sighting[]> {
  return queryRows<Sighting>(
    session,
    `select holder, ${IS_GONE} as gone, server_started_at <> pg_postmaster_start_time() as "beforeRestart"
     from onceward.holders where app = $1 and holder <> $2`,
    [app, self],
  );
}

/** A holder that has come back meanwhile stays. A session may always remove its own. */
export async function removeHolders(session: Queryable, app: string, holders: Holder[]): Promise<void> {
  const text = `delete from onceward.holders where app = $1 and case when holder = any($2::text[]) then ${IS_GONE} end`;
  await queryRows(session, text, [app, holders]);
}
