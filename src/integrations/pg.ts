import type { Pool } from 'pg';
import { joinedPool } from '../adapters/joining/joined-pool.js';
import { SetupError } from '../request/errors.js';

export { unjoined } from '../adapters/joining/join-target.js';

/**
 * Gives a pool for whatever takes a `pg.Pool`. Inside a handler, a `step.transaction` or a transactional guard, its
 * statements run in that transaction, and its own transactions are savepoints. Elsewhere it is `pool`.
 */
export function joinPool(pool: Pool): Pool {
  return joinedPool(pool);
}

/** Stands for the `pg` package. */
export interface JoinedDriver {
  readonly Pool: new () => Pool;
}

/** As `joinPool`, for a library that is given the `pg` package and makes its own pool, as TypeORM's `driver` is. */
export function joinDriver(pool: Pool): JoinedDriver {
  const joined = joinedPool(pool);
  const driver = {
    Pool: function joinedPoolConstructor(): Pool {
      return joined;
    },
  };
  const refuse = (): never => {
    throw new SetupError(
      "Sequelize cannot be joined, nor can any library that keeps single connections of its own. In handlers, write through the context's `client`, or through a library that takes a pg Pool.",
    );
  };
  return Object.defineProperties(driver, { Client: { get: refuse }, types: { get: refuse } }) as never;
}
