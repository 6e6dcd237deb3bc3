import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';

/** The stored format that this release's workers understand. */
export const WORKER_FORMAT = 2;

/** The condition for a row of `workers` whose process is taken to be alive. */
export const LIVE = `not stopped and seen_at > now() - interval '30 s'`;

/** SQL for the live workers of an older release, to follow `from`. It takes an expression for the app's name. */
export function olderWorkers(app: string): string {
  return `onceward.workers where app = ${app} and format < ${WORKER_FORMAT} and ${LIVE}`;
}

/** The name of a live worker that would run a request that waits, or end a child and tell no parent. With no `app`, any app's counts. */
export async function findOlderWorker(on: Queryable, app: string | undefined): Promise<string | undefined> {
  const text = `select name from ${olderWorkers('coalesce($1, app)')} limit 1`;
  return (await queryRows<{ name: string }>(on, text, [app]))[0]?.name;
}
