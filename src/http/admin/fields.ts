import { checkTime, readTime } from '../../request/envelope.js';
import { invalidInput, OncewardError, refuseField } from '../../request/errors.js';

/** Gives one field's value, or throws the refusal that names it. */
export type Field<Value> = (value: unknown, name: string) => Value;
export type Shape = Record<string, Field<unknown>>;
export type Read<Of extends Shape> = { [Name in keyof Of]: ReturnType<Of[Name]> };

const MAX_TEXT = 2000;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const text: Field<string> = (value, name) => {
  if (typeof value !== 'string') return refuseField(name, value === undefined ? 'is required' : 'must be a string');
  if (value.length > MAX_TEXT) return refuseField(name, `is longer than ${MAX_TEXT} characters`);
  return value.includes('\0') || !value.isWellFormed() ? refuseField(name, 'holds a NUL or a lone surrogate') : value;
};

export const note: Field<string> = (value, name) =>
  text(value ?? '', name).trim() || refuseField(name, 'is required: say why, for whoever reads the history');

export const whole: Field<number> = (value, name) =>
  Number.isSafeInteger(value) && Number(value) > 0
    ? Number(value)
    : refuseField(name, 'must be a whole number above 0');

export const flag: Field<boolean> = (value, name) =>
  typeof value === 'boolean' ? value : refuseField(name, 'must be true or false');

export const time: Field<Date> = (value, name) => checkTime(name, readTime(value));

export function oneOf<const Choice extends string>(...choices: Choice[]): Field<Choice> {
  return (value, name) =>
    choices.find((choice) => choice === value) ?? refuseField(name, `must be one of ${choices.join(', ')}`);
}

export function optional<Value>(field: Field<Value>): Field<Value | undefined> {
  return (value, name) => (value === undefined || value === null ? undefined : field(value, name));
}

/** Refuses fields that it does not know, since a misspelt `scope` would aim an action at another request. */
export function readObject<Of extends Shape>(shape: Of, value: unknown, path = ''): Read<Of> {
  if (!isObject(value)) return refuseField(path, `${path ? '' : 'The body '}must be a JSON object`);
  const place = (name: string): string => (path ? `${path}.${name}` : name);
  const known = Object.keys(shape).join(', ') || 'none';
  const issues = Object.keys(value)
    .filter((name) => !Object.hasOwn(shape, name))
    .map((name) => ({ field: place(name.slice(0, 100)), message: `is not a known field (known: ${known})` }));
  const read: Record<string, unknown> = {};
  for (const [name, field] of Object.entries(shape)) {
    try {
      read[name] = field(value[name], place(name));
    } catch (error) {
      if (!(error instanceof OncewardError)) throw error;
      issues.push(...error.fields);
    }
  }
  if (issues.length > 0) throw invalidInput(issues);
  return read as Read<Of>;
}
