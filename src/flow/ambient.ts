import { AsyncLocalStorage } from 'node:async_hooks';

/** What follows the user's code through its awaits. One storage holds it all, since each costs time for every promise. */
export interface Ambient {
  /** See `frames.ts`. */
  readonly frame?: object;
  /** What a joined client does here: it runs in this transaction, or is refused. Elsewhere it uses its pool. */
  readonly joins?: object | 'workflow body' | undefined;
  /** One token for each nested transaction's callback that the code is inside, from the outside in. */
  readonly callbacks?: readonly object[];
}

const NOTHING: Ambient = {};
const KEY = Symbol.for('onceward.ambient');

// A process may load both builds of this package, and a client from one must join a transaction of the other.
const shared = globalThis as { [KEY]?: AsyncLocalStorage<Ambient> };
shared[KEY] ??= new AsyncLocalStorage();
const storage = shared[KEY];

export function ambient(): Ambient {
  return storage.getStore() ?? NOTHING;
}

export function withAmbient<Value>(changes: Ambient, work: () => Value): Value {
  return storage.run({ ...ambient(), ...changes }, work);
}

export function insideCallback<Value>(token: object, work: () => Value): Value {
  return withAmbient({ callbacks: [...(ambient().callbacks ?? []), token] }, work);
}
