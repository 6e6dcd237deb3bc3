import { hash } from 'node:crypto';
import { type FieldIssue, fieldRefusal, type OncewardError } from './errors.js';

/** Tells a retry from a reused id. `canonicalInput` is the input as sent, before any schema defaults. */
export function fingerprintOf(command: string, canonicalInput: string): string {
  return `1:${hash('sha256', `{"command":${JSON.stringify(command)},"input":${canonicalInput}}`, 'base64url')}`;
}

interface Sent {
  command: string;
  /** JSON text, or null once it is no longer kept. */
  input: string | null;
}

/** Names what differs between two uses of an id, and never the values. */
export function reuseRefusal(first: Sent, second: Sent): OncewardError {
  let fields: FieldIssue[] = [];
  if (first.command !== second.command) fields = [{ field: 'command', message: 'differs' }];
  else if (first.input !== null && second.input !== null) {
    fields = differences(JSON.parse(first.input), JSON.parse(second.input), []);
  }
  if (fields.length === 0) fields = [{ field: '', message: 'the input differs' }];
  return fieldRefusal('IDEMPOTENCY_KEY_REUSED', 'This request_id belongs to another request; use a new one.', fields);
}

function differences(first: unknown, second: unknown, path: string[]): FieldIssue[] {
  if (!isContainer(first) || !isContainer(second) || Array.isArray(first) !== Array.isArray(second)) {
    return first === second || path.length === 0 ? [] : [{ field: path.join('.').slice(0, 200), message: 'differs' }];
  }
  const keys = new Set([...Object.keys(first), ...Object.keys(second)]);
  return [...keys].flatMap((key) => differences(own(first, key), own(second, key), [...path, key]));
}

function own(container: Record<string, unknown>, key: string): unknown {
  return Object.hasOwn(container, key) ? container[key] : undefined;
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
