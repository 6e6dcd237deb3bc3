import type { Driver } from './driver.js';

const KEY = Symbol.for('onceward.embedded');

/** The PGlite databases that are open in this process, oldest first, whichever build of this package opened them. */
export function openEmbeddedDrivers(): Set<Driver> {
  const shared = globalThis as { [KEY]?: Set<Driver> };
  shared[KEY] ??= new Set();
  return shared[KEY];
}
