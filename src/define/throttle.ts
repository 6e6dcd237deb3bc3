import { isDeepStrictEqual } from 'node:util';
import { brand, hasBrand } from '../request/brand.js';
import { SetupError } from '../request/errors.js';
import { checkName, checkWhole, type Throttle } from './definition.js';

// Each turn is a row for as long as it counts, and each grant reads them all.
const MOST_TURNS = 10_000;
const YEAR_MS = 366 * 86_400_000;

export interface ThrottleOptions {
  name: string;
  /** No span of `perMs` holds more than `count` starts, wherever it begins. */
  rate?: { count: number; perMs: number } | undefined;
  /** The most that may run at once. */
  concurrency?: number | undefined;
  /** Whether each scope has these limits to itself. By default they hold for the whole app. */
  perScope?: boolean | undefined;
}

/** A limit that all workers share. Give it to a call, a handler or a workflow, and list it in the app's `throttles`. */
export function defineThrottle(options: ThrottleOptions): Throttle {
  const name = checkName('throttle', options?.name);
  const { rate, concurrency, perScope = false } = options;
  if (!rate && concurrency === undefined)
    throw new SetupError(`The throttle ${name} limits nothing. Give it a rate, a concurrency or both.`);
  if (typeof perScope !== 'boolean') throw new SetupError(`perScope of the throttle ${name} must be true or false.`);
  const checked = (what: string, value: number, most: number): number =>
    checkWhole(`${what} of the throttle ${name}`, value, 1, most);
  const throttle = {
    name,
    rate: rate
      ? { count: checked('rate.count', rate.count, MOST_TURNS), perMs: checked('rate.perMs', rate.perMs, YEAR_MS) }
      : undefined,
    concurrency: concurrency === undefined ? undefined : checked('concurrency', concurrency, MOST_TURNS),
    perScope,
  };
  return brand(throttle, 'throttle');
}

export function throttlesByName(app: string, listed: readonly Throttle[]): Map<string, Throttle> {
  const throttles = new Map<string, Throttle>();
  for (const throttle of listed) {
    if (!hasBrand(throttle, 'throttle'))
      throw new SetupError(`Each throttle of app ${app} must come from defineThrottle.`);
    if (throttles.has(throttle.name)) throw new SetupError(`App ${app} has two throttles named ${throttle.name}.`);
    throttles.set(throttle.name, throttle);
  }
  return throttles;
}

/** `user` names what has the throttle, for the error. */
export function requireListed(throttles: ReadonlyMap<string, Throttle>, throttle: Throttle, user: string): void {
  if (!hasBrand(throttle, 'throttle'))
    throw new SetupError(`${user} has a throttle that must come from defineThrottle.`);
  const listed = throttles.get(throttle.name);
  if (listed === throttle || isDeepStrictEqual(listed, throttle)) return;
  const fault = listed
    ? 'but the app lists another of that name'
    : 'which the app does not list. Add it to "throttles"';
  throw new SetupError(`${user} has the throttle ${throttle.name}, ${fault}.`);
}
