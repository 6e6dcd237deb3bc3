import { ambient, withAmbient } from '../../flow/ambient.js';
import { SetupError } from '../../request/errors.js';
import type { Postgres } from '../postgres/postgres.js';
import type { UserSession } from '../postgres/user-session.js';

/** One of Onceward's transactions, as a joined client finds it. It may have ended. */
export interface JoinTarget {
  readonly user: UserSession;
  readonly postgres: Postgres;
}

/** Makes the joined clients that `work` uses run in this transaction. */
export function joinable<Value>(user: UserSession, postgres: Postgres, work: () => Value): Value {
  return withAmbient({ joins: { user, postgres } satisfies JoinTarget }, work);
}

/** The transaction that a joined client must use here, if any. It throws where such a client may not be used. */
export function joinTarget(): JoinTarget | undefined {
  const { joins } = ambient();
  if (joins !== 'workflow body') return joins as JoinTarget | undefined;
  throw new SetupError(
    "A joined client was used in a workflow's body, which runs again at each replay. Move the query into step.transaction.",
  );
}

/**
 * Runs `work` as if it were outside any handler, so that joined clients use their pools. Its writes commit at once, and
 * a retry repeats them. What it starts, such as a timer, may outlive the handler.
 */
export function unjoined<Value>(work: () => Value): Value extends PromiseLike<infer Result> ? Promise<Result> : Value {
  return withAmbient({ joins: undefined }, () => {
    const value = work();
    // The queries of Prisma, Knex and drizzle begin only when `then` is called, which must happen in here.
    return typeof Object(value).then === 'function' ? Promise.resolve(value) : value;
  }) as never;
}
