import type { Ambient } from '../../flow/ambient.js';
import { ambient, insideCallback } from '../../flow/ambient.js';
import { SetupError } from '../../request/errors.js';
import type { CallbackFinder } from './in-transaction.js';

interface Loader {
  readonly options: object;
  readonly constructor: new (options: object) => Loader;
}

interface PrismaInternals {
  _originalClient?: PrismaInternals;
  _engineConfig?: { adapter?: object };
  _requestHandler?: { dataloader?: Loader };
  $transaction(...args: unknown[]): unknown;
}

/** The tokens of the `$transaction` calls that have not yet sent their BEGIN. */
const unbegun = new WeakSet<object>();

/** Any other BEGIN is one of Prisma's own, inside which none of the user's code runs. It gets a token that nobody holds. */
export const findPrismaCallback: CallbackFinder = (callbacks) => {
  const token = callbacks.at(-1);
  return token && unbegun.delete(token) ? token : {};
};

/**
 * Prisma collects the `findUnique` and `$transaction([…])` calls of one tick, and runs them all in the context of the
 * first, which may be another handler's. No documented hook comes after that, so each context gets a collector of its
 * own.
 */
export function keepHandlersApart(made: object, adapter: object): void {
  const client = (made as PrismaInternals)._originalClient;
  const handler = client?._requestHandler;
  const outside = handler?.dataloader;
  if (!client || !outside?.options) {
    throw new SetupError(
      "joinPrisma's function must return a PrismaClient of Prisma 7. Other releases cannot be joined.",
    );
  }
  if (client._engineConfig?.adapter !== adapter)
    throw new SetupError("joinPrisma's function must give its adapter to the client: new PrismaClient({ adapter }).");
  const loaders = new WeakMap<Ambient, Loader>();
  Object.defineProperty(handler, 'dataloader', {
    get() {
      const here = ambient();
      if (!here.joins) return outside;
      const loader = loaders.get(here) ?? new outside.constructor(outside.options);
      loaders.set(here, loader);
      return loader;
    },
  });

  const { $transaction } = Object.getPrototypeOf(client) as PrismaInternals;
  client.$transaction = function (this: PrismaInternals, ...args: unknown[]): unknown {
    if (!ambient().joins || typeof args[0] !== 'function') return $transaction.apply(this, args);
    const token = {};
    unbegun.add(token);
    return insideCallback(token, () => $transaction.apply(this, args));
  };
}
