import { brand, hasBrand } from './brand.js';

/** Every way in which Onceward refuses a caller, with the HTTP status that stands for it. */
export const REFUSAL_STATUS = {
  IDEMPOTENCY_KEY_MISSING: 400,
  IDEMPOTENCY_KEY_INVALID: 400,
  INVALID_INPUT: 400,
  TOKEN_INVALID: 400,
  UNAUTHENTICATED: 401,
  UNKNOWN_COMMAND: 404,
  REQUEST_NOT_FOUND: 404,
  REQUEST_PROCESSING: 409,
  REQUEST_PARKED: 409,
  NOT_CANCELLABLE: 409,
  NOT_APPLICABLE: 409,
  RESULT_EXPIRED: 410,
  TOO_LARGE: 413,
  IDEMPOTENCY_KEY_REUSED: 422,
  REQUEST_REJECTED: 422,
  REQUEST_CANCELLED: 422,
  UNAVAILABLE: 503,
} as const;

export type RefusalCode = keyof typeof REFUSAL_STATUS;

/** A place in the input, such as `lines.0.amount`, and what is wrong there. The whole input is `''`. */
export interface FieldIssue {
  field: string;
  message: string;
}

export interface RefusalFacts {
  fields?: FieldIssue[];
  /** The refusal was given earlier, to a message from a queue. */
  quarantined?: boolean;
  cause?: unknown;
}

/** A refusal. Its message is safe to show to the caller: it never holds input values or SQL. */
export class OncewardError extends Error {
  override readonly name = 'OncewardError';
  readonly code: RefusalCode;
  readonly fields: FieldIssue[];
  readonly quarantined: boolean;

  constructor(code: RefusalCode, message: string, facts: RefusalFacts = {}) {
    super(message, facts.cause === undefined ? undefined : { cause: facts.cause });
    this.code = code;
    this.fields = facts.fields ?? [];
    this.quarantined = facts.quarantined ?? false;
    brand(this, 'error');
  }

  // Makes `instanceof` hold for an error from the other build of this package, too.
  static override [Symbol.hasInstance](value: unknown): boolean {
    return hasBrand(value, 'error');
  }
}

/** A mistake in definitions, settings or the database's set-up. The message names the remedy. */
export class SetupError extends Error {
  override readonly name = 'SetupError';

  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    brand(this, 'setup-error');
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return hasBrand(value, 'setup-error');
  }
}

const MAX_NAMED_FIELDS = 20;

export function fieldRefusal(code: RefusalCode, lead: string, issues: FieldIssue[]): OncewardError {
  const fields = issues.slice(0, MAX_NAMED_FIELDS);
  const listed = fields.map(({ field, message }) => (field === '' ? message : `${field}: ${message}`));
  return new OncewardError(code, `${lead} ${listed.join('; ')}`, { fields });
}

export function invalidInput(issues: FieldIssue[]): OncewardError {
  return fieldRefusal('INVALID_INPUT', 'The input is not valid.', issues);
}

export function refuseField(field: string, message: string): never {
  throw invalidInput([{ field, message }]);
}

export function notFound(): OncewardError {
  return new OncewardError('REQUEST_NOT_FOUND', 'No request with this request_id is known.');
}
