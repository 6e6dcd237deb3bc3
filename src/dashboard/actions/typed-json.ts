import { HIDDEN } from '../../request/hide.js';
import { Problem } from '../data/api.js';

/** Reads what an operator typed, and refuses what would be stored as something else than was meant. */
export function typedJson(what: string, text: unknown): unknown {
  const refusal = (why: string): Problem => new Problem('INVALID_INPUT', `The ${what} ${why}`);
  try {
    return JSON.parse(String(text).trim(), (_name, value: unknown) => {
      if (value === HIDDEN) throw refusal(`still holds "${HIDDEN}". Put the real value there.`);
      if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
        throw refusal('holds a number too large to keep exactly. Write it as a string.');
      }
      return value;
    });
  } catch (error) {
    throw error instanceof SyntaxError ? refusal(`is not JSON: ${error.message}`) : error;
  }
}
