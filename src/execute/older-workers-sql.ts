import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';

/** The stored format that this release's workers understand. */
export const WORKER_FORMAT = 2;

/** The condition for a row of `workers` whose process is taken to be alive. */
export const LIVE = `not stopped and seen_at > now() - interval '30 s'`;

/** The name of a live worker that would run a request that waits, or end a child and tell no parent. With no `app`, any app's counts. */
export async function findOlderWorker(on: Queryable, app: string | undefined): Promise<string | undefined> {
  const text = `select name from onceward.workers where app = coalesce($1, app) and format < ${WORKER_FORMAT} and ${LIVE} limit 1`;
  return (await queryRows<{ name: string }>(on, text, [app]))[0]?.name;
}
