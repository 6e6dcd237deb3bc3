import { PrismaPg } from '@prisma/adapter-pg';
import type { Pool } from 'pg';
import { joinedPool } from '../adapters/joining/joined-pool.js';
import { findPrismaCallback, keepHandlersApart } from '../adapters/joining/prisma-client.js';
import { SetupError } from '../request/errors.js';

export { unjoined } from '../adapters/joining/join-target.js';

/** The options of Prisma's adapter for pg, such as `schema`. */
export type JoinPrismaOptions = NonNullable<ConstructorParameters<typeof PrismaPg>[1]>;

/**
 * Gives the client that `make` builds on the adapter. Inside a handler, a `step.transaction` or a transactional guard,
 * its queries run in that transaction, and its own transactions are savepoints. Elsewhere they run on `pool`.
 */
export function joinPrisma<Client extends object>(
  pool: Pool,
  make: (adapter: PrismaPg) => Client,
  options?: JoinPrismaOptions,
): Client {
  const joined = joinedPool(pool, { findCallback: findPrismaCallback });
  const adapter = new PrismaPg(joined, options);
  const connect = adapter.connect.bind(adapter);
  adapter.connect = async () => {
    const connected = await connect();
    if (connected.underlyingDriver() === joined) return connected;
    // The adapter has taken the pool for a configuration, and would open connections that join nothing.
    await connected.dispose();
    throw new SetupError('This pool is from another copy of pg than @prisma/adapter-pg uses. Run npm dedupe.');
  };
  const client = make(adapter);
  keepHandlersApart(client, adapter);
  return client;
}
