import { invalidInput, OncewardError } from './errors.js';
import { checkKnownId, checkScope, type Identity, isName, NAME_RULE } from './identity.js';

/** A command on a queue. A message holds one, or an array of them. */
export interface Envelope {
  request_id: string;
  command: string;
  input?: unknown;
  scope?: string | null;
  /** The earliest time to run, in RFC 3339 with an offset. */
  run_at?: string | null;
  /** W3C Trace Context. One that is malformed is ignored. */
  traceparent?: string | null;
  v?: 1 | null;
  /** Set by `submit`, so that a request's first delivery is not counted as a duplicate. Nothing else depends on it. */
  recorded?: boolean;
  /** Set by `submit` to the request's number, which lets a worker find it without reading its input. */
  seq?: string;
}

export interface OpenedEnvelope {
  command: string;
  input: unknown;
  runAt: Date | undefined;
  trace?: string | undefined;
}

const TIMESTAMP = /^(\d{4}-\d\d-\d\d)[T ]((?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d))$/i;

/** Reads the id and scope alone, so that a look-up can find the refusal of an envelope that is wrong in another way. */
export function envelopeIdentity(value: unknown): Identity {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw new OncewardError('INVALID_INPUT', 'An envelope is a JSON object with request_id, command and input.');
  }
  const { request_id, scope } = value as Envelope;
  return { requestId: checkKnownId(request_id), scope: checkScope(scope, false) };
}

export function openEnvelope({ v, command, input, run_at, traceparent }: Envelope): OpenedEnvelope {
  if ((v ?? 1) !== 1) throw invalidInput([{ field: 'v', message: 'is a version that this worker does not know' }]);
  if (!isName(command)) throw invalidInput([{ field: 'command', message: `must be ${NAME_RULE}` }]);
  const trace = readTraceparent(traceparent);
  if (run_at === undefined || run_at === null) return { command, input, runAt: undefined, trace };
  return { command, input, runAt: checkTime('run_at', readTime(run_at)), trace };
}

export function readTime(text: unknown): Date {
  // Without an offset, the time would depend on the worker's zone.
  const [, day, time] = (typeof text === 'string' && TIMESTAMP.exec(text)) || [];
  // `Date` takes 30 February for a day in March, and guesses the century unless a T follows the day.
  const exists = day && new Date(day).toJSON()?.startsWith(day);
  return new Date(exists ? `${day}T${time}` : Number.NaN);
}

export function checkTime(field: string, time: Date): Date {
  const year = time instanceof Date ? time.getUTCFullYear() : Number.NaN;
  if (year >= 1 && year <= 9999) return time;
  throw invalidInput([{ field, message: 'must be a valid time, such as 2030-01-05T10:00:00Z' }]);
}

export function readTraceparent(value: unknown): string | undefined {
  return typeof value === 'string' && /^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$/.test(value) ? value : undefined;
}
