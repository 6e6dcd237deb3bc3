import { AsyncResource } from 'node:async_hooks';
import type { Pool, PoolClient, QueryConfig, QueryResult } from 'pg';
import { ambient } from '../../flow/ambient.js';
import { SetupError } from '../../request/errors.js';
import { openEmbeddedDrivers } from '../postgres/open-embedded.js';
import { PLAIN_POOL, plainPool } from '../postgres/pool-driver.js';
import { queryMethod } from '../postgres/query-forms.js';
import type { CallbackFinder } from './in-transaction.js';
import { InTransaction } from './in-transaction.js';
import { joinTarget } from './join-target.js';
import { OnEmbedded } from './on-embedded.js';
import { SameSessionCheck } from './same-session.js';
import { StandInClient } from './stand-in-client.js';

type ConnectCallback = (error: unknown, client?: PoolClient, release?: PoolClient['release']) => void;
type Method = (...args: unknown[]) => unknown;

/** A view of `given` whose statements run in the transaction of the handler that sends them, if there is one. */
export function joinedPool(given: Pool, prisma?: { findCallback: CallbackFinder }): Pool {
  if (typeof given?.connect !== 'function' || typeof given.totalCount !== 'number')
    throw new SetupError('Only a pg Pool can be joined, and not a URL, a configuration or a single client.');
  const pool = plainPool(given);
  const sameSession = new SameSessionCheck(pool);
  const watched = new WeakMap<PoolClient, PoolClient>();

  const standIn = (): PoolClient | undefined => {
    const target = joinTarget();
    const embedded = target ? undefined : [...openEmbeddedDrivers()].at(-1);
    const backend = target
      ? new InTransaction(target, sameSession, prisma?.findCallback)
      : embedded && new OnEmbedded(embedded);
    return backend && (new StandInClient(backend, pool.options.types) as unknown as PoolClient);
  };
  const checkOut = async (): Promise<PoolClient> => {
    const lent = standIn();
    if (lent) return lent;
    const client = await pool.connect();
    // Some ORMs know a connection by its object.
    const view = watched.get(client) ?? refusingInHandlers(client);
    watched.set(client, view);
    return view;
  };
  const connect = (callback?: ConnectCallback): Promise<PoolClient> | undefined => {
    if (!callback) return checkOut();
    void checkOut().then((client) => callback(undefined, client, client.release), callback);
    return undefined;
  };
  const queryOnce = async (config: QueryConfig): Promise<QueryResult> => {
    const client = standIn();
    return client ? client.query(config).finally(client.release) : pool.query(config);
  };
  const query = queryMethod(queryOnce, (error) => {
    throw error;
  });
  const on = (event: 'error', listener: () => void): Pool => {
    // The adapter is known only by the name of its listener. Its queries would run in other handlers' transactions.
    if (!prisma && listener.name === 'onIdleClientError')
      throw new SetupError('Prisma cannot use joinPool. Make its client with joinPrisma from onceward/prisma.');
    pool.on(event, listener);
    return joined;
  };

  const own: Record<string | symbol, unknown> = { __proto__: null, connect, query, on, [PLAIN_POOL]: pool };
  const joined: Pool = new Proxy(pool, {
    get(_, key) {
      const value: unknown = own[key] ?? Reflect.get(pool, key);
      if (key in own || key === 'constructor' || typeof value !== 'function') return value;
      return (...args: unknown[]) => {
        const result: unknown = value.apply(pool, args);
        return result === pool ? joined : result;
      };
    },
  });
  return joined;
}

/** A connection of the pool's own cannot join, and must not commit a handler's writes unseen. */
function refusingInHandlers(client: PoolClient): PoolClient {
  const query = (...args: unknown[]): unknown => {
    if (ambient().joins && client.getTransactionStatus?.() === 'I') {
      throw new SetupError(
        'This connection was taken from a joined pool outside the handler, so its writes would commit apart. Take one inside.',
      );
    }
    // pg would call back in the context in which the socket was opened, which may be a handler's.
    const bound = args.map((arg) => (typeof arg === 'function' ? AsyncResource.bind(arg as Method) : arg));
    return (client.query as Method).apply(client, bound);
  };
  return new Proxy(client, { get: (_, key) => (key === 'query' ? query : Reflect.get(client, key)) });
}
