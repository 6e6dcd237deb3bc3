import { isUtf8 } from 'node:buffer';
import { STATUS_CODES } from 'node:http';
import { isRejection } from '../../define/outcomes.js';
import { PROBLEM_TYPE } from '../../http/problem.js';
import { OncewardError, REFUSAL_STATUS } from '../../request/errors.js';
import { NEVER_REPLAYED } from './options.js';

export type HeaderValues = Record<string, string | number | string[] | undefined>;

/** What a route answered. It has no body if that could not be kept. */
export interface Answer {
  status: number;
  headers: HeaderValues;
  body: Buffer | undefined;
}

/** What the middleware answers in a route's place. */
export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: Buffer;
}

/** The `result` of a protected request. An operator may give one to `admin.resolve`. */
export interface StoredAnswer {
  httpStatus: number;
  headers?: Record<string, string>;
  body?: string;
  bodyBase64?: string;
  /** Set if the body was not stored, because it was too large or bypassed the framework. */
  bodyLost?: true;
  /** With `transaction`, a random id of the run that gave this answer. */
  run?: string;
}

/** Headers that a failed route may have set, and that must not go out with the reply that replaces its answer. */
export const ROUTES_OWN_HEADERS = ['content-length', 'content-encoding', 'transfer-encoding', 'location', 'etag'];

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t -~\x80-\xff]*$/;

export function toStored({ status, headers, body }: Answer, allowed: readonly string[], limit: number): StoredAnswer {
  const kept = allowed.filter((name) => headers[name] !== undefined);
  const head = {
    httpStatus: status,
    headers: Object.fromEntries(kept.map((name) => [name, [headers[name]].flat().join(', ')])),
  };
  if (!body) return { ...head, bodyLost: true };
  // Text is easier on whoever looks the request up, unless its escapes outgrow the limit.
  const text = isUtf8(body) ? body.toString() : undefined;
  if (text !== undefined && Buffer.byteLength(JSON.stringify(text)) <= limit) return { ...head, body: text };
  return { ...head, bodyBase64: body.toString('base64') };
}

export function fromStored(value: unknown): Reply {
  if (value === null) return { status: 204, headers: {}, body: Buffer.alloc(0) };
  const { httpStatus: status, headers, body = '', bodyBase64, bodyLost }: StoredAnswer = Object(value);
  if (!Number.isInteger(status) || status < 200 || status > 599) return json(200, value);
  // The headers are checked, because an operator may have written them by hand.
  const sendable = Object.entries(headers ?? {})
    .map(([name, text]) => [name.toLowerCase(), String(text)] as const)
    .filter(([name, text]) => HEADER_NAME.test(name) && HEADER_VALUE.test(text) && !NEVER_REPLAYED.test(name));
  const given = Object.fromEntries(sendable);
  if (bodyLost) {
    const detail = 'This request was carried out, but its answer could not be stored. It will not run again.';
    return problem(410, 'ANSWER_NOT_STORED', detail, { original_status: status, location: given.location });
  }
  if (typeof bodyBase64 === 'string') return { status, headers: given, body: Buffer.from(bodyBase64, 'base64') };
  return typeof body === 'string' ? { status, headers: given, body: Buffer.from(body) } : json(status, body, given);
}

export function replayed(reply: Reply): Reply {
  return { ...reply, headers: { ...reply.headers, 'idempotent-replayed': 'true' } };
}

export function isReplay(reply: Reply): boolean {
  return 'idempotent-replayed' in reply.headers;
}

function json(status: number, value: unknown, headers: Reply['headers'] = {}): Reply {
  const body = Buffer.from(JSON.stringify(value));
  return { status, headers: { 'content-type': 'application/json', ...headers }, body };
}

export function problem(status: number, code: string, detail: string, more: object = {}): Reply {
  const retry = status === 503 || code === 'REQUEST_PROCESSING' ? { 'retry-after': '1' } : undefined;
  const challenge = status === 401 ? { 'www-authenticate': 'Bearer' } : undefined;
  const headers = { 'content-type': PROBLEM_TYPE, 'cache-control': 'no-store', ...retry, ...challenge };
  return json(status, { title: STATUS_CODES[status], status, code, detail, ...more }, headers);
}

/** Gives the reply for a rejection or a refusal, or `undefined` if the fault is the server's. */
export function refusalOf(thrown: unknown): Reply | undefined {
  if (isRejection(thrown)) {
    const { code, message, details = null } = thrown;
    return problem(422, 'REQUEST_REJECTED', message, { error: { code, message, details } });
  }
  if (!(thrown instanceof OncewardError)) return undefined;
  const { code, message, fields } = thrown;
  return problem(REFUSAL_STATUS[code], code, message, fields.length > 0 ? { fields } : {});
}
