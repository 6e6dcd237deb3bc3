import type { EventEmitter } from 'node:events';
import { type RouteTransaction, runningIn } from './route-transaction.js';

// Code that goes on from a callback has the asynchronous context of whoever calls it, which may be none, or that of
// another request. A joined client would then write outside the route's transaction, and nothing would show it.

const REENTERS = Symbol.for('onceward.reenters');

/** Runs the listeners of a request's body in its transaction, since a parser may go on to the route from one. */
export function keepContextInEvents(request: EventEmitter, transaction: RouteTransaction): void {
  const emit = request.emit.bind(request);
  request.emit = (name, ...args) =>
    name === 'close' ? emit(name, ...args) : transaction.run(() => emit(name, ...args));
}

/**
 * Replaces the handler `owner[property]`, whose first argument is a request, with one that runs in that request's
 * transaction if it has one. `observe` is shown what the handler returns for such a request.
 */
export function keepContextInHandler(
  owner: object,
  property: string,
  observe?: (returned: unknown, args: unknown[]) => void,
): void {
  const handler: unknown = Reflect.get(owner, property);
  if (typeof handler !== 'function' || Reflect.get(owner, REENTERS)) return;
  Reflect.set(owner, REENTERS, true);
  // A proxy keeps the handler's name, properties and number of parameters, all of which frameworks read.
  const reentering = new Proxy(handler, {
    apply(target, self, args): unknown {
      const transaction = runningIn(Object(args[0]));
      if (!transaction) return Reflect.apply(target, self, args);
      const returned: unknown = transaction.run(() => Reflect.apply(target, self, args));
      observe?.(returned, args);
      return returned;
    },
  });
  Reflect.set(owner, property, reentering);
}
