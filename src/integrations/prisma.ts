import { PrismaPg } from '@prisma/adapter-pg';
import type { Pool } from 'pg';
import { joinedPool } from '../adapters/joining/joined-pool.js';
import { findPrismaCallback, keepHandlersApart } from '../adapters/joining/prisma-client.js';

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
  // The adapter would take a pool of another copy of pg for a configuration, and open connections that join nothing.
  adapter.connect = async () => {
    const unused = await new PrismaPg({}).connect();
    const prototype: object = Object.getPrototypeOf(unused.underlyingDriver());
    await unused.dispose();
    return new PrismaPg(new Proxy(joined, { getPrototypeOf: () => prototype }), options).connect();
  };
  const client = make(adapter);
  keepHandlersApart(client, adapter);
  return client;
}
