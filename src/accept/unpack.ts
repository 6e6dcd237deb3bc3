import type { Delivery } from '../adapters/messages.js';
import type { App } from '../define/app.js';
import { OncewardError } from '../request/errors.js';
import { parseJson } from '../request/json.js';
import type { Refused } from './quarantine.js';

const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
// Each envelope costs memory and a row, and may be two bytes long.
const MAX_ENVELOPES = 10_000;

/** One envelope of a message, or a message that could not be read. */
export interface Received {
  origin: string;
  /** Made only for quarantine. */
  body(): Uint8Array;
  source?: Refused['source'];
  envelope?: unknown;
  firstDelivery?: boolean | undefined;
  unreadable?: OncewardError;
}

export function checkMessageSize(app: App, body: Uint8Array): void {
  const limit = Math.max(MAX_MESSAGE_BYTES, 2 * app.limits.inputBytes);
  if (body.length > limit)
    throw new OncewardError('TOO_LARGE', `The message is ${body.length} bytes; the limit is ${limit}.`);
}

export function unpack(app: App, { origin, body, unreadable, firstDelivery }: Delivery): Received[] {
  try {
    if (unreadable) throw unreadable;
    checkMessageSize(app, body);
    const value = parseJson(body);
    if (!Array.isArray(value)) return [{ origin, body: () => body, envelope: value, firstDelivery }];
    if (value.length > MAX_ENVELOPES) {
      throw new OncewardError(
        'TOO_LARGE',
        `The message holds ${value.length} envelopes; the limit is ${MAX_ENVELOPES}.`,
      );
    }
    return value.map((envelope, index) => ({
      origin: `${origin}#${index}`,
      body: () => part(envelope, body),
      envelope,
      firstDelivery,
    }));
  } catch (error) {
    return [{ origin, body: () => body, unreadable: error as OncewardError }];
  }
}

/** One envelope of a packed message. If writing it anew would alter it, the whole message is kept. */
function part(envelope: unknown, whole: Uint8Array): Uint8Array {
  const exact = (_key: string, value: unknown): unknown => {
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new RangeError('rounded');
    return value;
  };
  try {
    return Buffer.from(JSON.stringify(envelope, exact));
  } catch {
    return whole;
  }
}
