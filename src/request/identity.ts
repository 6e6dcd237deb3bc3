import { hash } from 'node:crypto';
import { invalidInput, OncewardError } from './errors.js';

export { guardCommand, isGuard } from './guard-name.js';

/** What names a request within its app. */
export interface Identity {
  scope: string;
  requestId: string;
}

const MAX_LENGTH = 255;
const CONTROL_CHARACTER = /\p{Cc}/u;
const NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;
// Callers may not send an id with this prefix, so nobody can take a child's id before its parent does.
export const CHILD_PREFIX = 'onceward:child:';

export const NAME_RULE = '1 to 100 letters, digits, dots, hyphens or underscores, starting with a letter or digit';

export function isName(value: unknown): value is string {
  return typeof value === 'string' && NAME.test(value);
}

function textFault(text: string): string | undefined {
  if (text.length > MAX_LENGTH && (text.length > 2 * MAX_LENGTH || [...text].length > MAX_LENGTH)) {
    return `is longer than ${MAX_LENGTH} characters`;
  }
  if (CONTROL_CHARACTER.test(text)) return 'holds a control character';
  // Postgres would store a lone surrogate as U+FFFD, and so make two ids one.
  if (!text.isWellFormed()) return 'holds a lone surrogate';
  return undefined;
}

/** Checks an id that is asked about, which may be a child's. */
export function checkKnownId(value: unknown): string {
  if (value === undefined || value === null || value === '') {
    throw new OncewardError('IDEMPOTENCY_KEY_MISSING', 'The request_id is missing. Send one id for each intent.');
  }
  if (typeof value !== 'string') {
    throw new OncewardError('IDEMPOTENCY_KEY_INVALID', `The request_id has the type ${typeof value}. Send a string.`);
  }
  const fault = value.trim() === '' ? 'is blank' : textFault(value);
  if (fault) throw new OncewardError('IDEMPOTENCY_KEY_INVALID', `The request_id ${fault}.`);
  return value;
}

export function checkScope(value: unknown, required: boolean): string {
  const scope = value ?? '';
  if (typeof scope !== 'string') throw invalidInput([{ field: 'scope', message: 'must be a string' }]);
  const fault = required && scope === '' ? 'is required by this app' : textFault(scope);
  if (fault) throw invalidInput([{ field: 'scope', message: fault }]);
  return scope;
}

/** Checks an id that a caller sends with a command. */
export function checkRequestId(value: unknown): string {
  const requestId = checkKnownId(value);
  if (!isChildId(requestId)) return requestId;
  throw new OncewardError('IDEMPOTENCY_KEY_INVALID', `Ids that start with ${CHILD_PREFIX} are made by handlers only.`);
}

export function checkSignalId(id: unknown): string {
  const fault = typeof id === 'string' && id.trim() !== '' ? textFault(id) : 'must be a string that is not blank';
  if (fault) throw invalidInput([{ field: 'signalId', message: fault }]);
  return id as string;
}

export function checkStepName(name: string): string {
  const fault = typeof name === 'string' && name !== '' ? textFault(name) : 'is missing';
  if (fault) throw new TypeError(`The name of a step ${fault}.`);
  return name;
}

/** The `request_id` of the request that the parent's handler submitted under `name`. */
export function childId(parentId: string, name: string): string {
  return CHILD_PREFIX + hash('sha256', JSON.stringify([parentId, name]), 'base64url');
}

export function isChildId(requestId: string): boolean {
  return requestId.startsWith(CHILD_PREFIX);
}

/** One string for each identity. Neither part can hold the separator. */
export function identityKey({ scope, requestId }: Identity): string {
  return `${scope}\n${requestId}`;
}

/**
 * Requests that run one at a time, in order: those of one entity, or a request without an entity alone.
 * It is a signed 64-bit number, so that it can name a Postgres advisory lock. Two entities that collide
 * would merely share a line.
 */
export type Line = string;

export function lineOf(app: string, { scope, requestId }: Identity, entity: string | null): Line {
  const member = entity === null ? `request\n${requestId}` : `entity\n${entity}`;
  return hash('sha256', `${app}\n${scope}\n${member}`, 'buffer').readBigInt64BE().toString();
}
