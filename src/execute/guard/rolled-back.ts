import { brand, hasBrand } from '../../request/brand.js';

export interface RolledBackResult extends Error {
  value: unknown;
}

/**
 * Thrown by the work of a transactional guard, this rolls its writes back, and then stores `value` as its result under
 * the same claim. A savepoint would not do: work that is still running could write after the rollback to it.
 */
export function rollBackWith(value: unknown): RolledBackResult {
  return brand(Object.assign(new Error('The writes were rolled back.'), { value }), 'rolled-back');
}

export function isRolledBackResult(thrown: unknown): thrown is RolledBackResult {
  return hasBrand(thrown, 'rolled-back');
}
