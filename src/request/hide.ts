export const HIDDEN = '[hidden]';

/** A copy of a JSON value in which fields of these names, at any depth, give nothing away. */
export function hideFields(value: unknown, names: readonly string[]): unknown {
  if (names.length === 0 || value === undefined) return value;
  return JSON.parse(JSON.stringify(value, (key, member) => (names.includes(key) ? HIDDEN : member)));
}
