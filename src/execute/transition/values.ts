import type { Row } from '../../define/machine.js';

/** About how many bytes a row's values take. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string' || value instanceof Uint8Array) return value.length;
  if (!Array.isArray(value) && !isPlainObject(value)) return 8;
  let size = 0;
  for (const member of Object.values(value)) size += sizeOf(member);
  return size;
}

function isPlainObject(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** The copy is deep wherever a decision could change a value in place. Instances of the user's own classes are shared. */
export function copyOf<Value>(value: Value): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf) as Value;
  if (value instanceof Date) return new Date(value) as Value;
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  const copy = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyOf(copy[key]);
  return copy;
}
