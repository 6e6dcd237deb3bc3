import type { Delivery } from '../adapters/messages.js';
import type { App } from '../define/app.js';
import { defer, isDeferral } from '../define/outcomes.js';
import type { Source, SourceMessage } from '../define/sources.js';
import { pause, within } from '../flow/deadline.js';
import { OncewardError } from '../request/errors.js';
import { describeError } from '../request/log.js';
import { isThenable } from '../request/opaque.js';
import { parseSourceBody } from './source-body.js';
import { checkMessageSize, type Received } from './unpack.js';

const DECODE_TIMEOUT_MS = 30_000;
const DEFER_DEADLINE_MS = 3_600_000;

/**
 * Turns a source's message into envelopes. Quarantine keeps the message itself, so that a corrected `decode` can
 * read it again. A deferral is waited out here, since nothing behind the message may pass it.
 */
export async function decode(
  app: App,
  source: Source,
  delivery: Delivery,
  stopping: AbortSignal,
  beforeWaiting?: () => Promise<void>,
): Promise<Received[]> {
  const { origin, body, labels, firstDelivery } = delivery;
  const kept = { origin, body: () => body, source: { name: source.name, labels }, firstDelivery };
  if (delivery.unreadable) return [{ ...kept, unreadable: delivery.unreadable }];
  const startedAt = performance.now();
  for (;;) {
    stopping.throwIfAborted();
    try {
      checkMessageSize(app, body);
      const decoding = source.decode(toMessage(delivery));
      const decoded = isThenable(decoding) ? await within(DECODE_TIMEOUT_MS, 'decode', decoding) : decoding;
      if (decoded === null) return [];
      if (!Array.isArray(decoded)) return [{ ...kept, envelope: decoded }];
      return decoded.map((envelope, index) => ({ ...kept, origin: `${origin}#${index}`, envelope }));
    } catch (error) {
      // Its own look into the database met an outage, which is not the message's fault.
      const thrown = isUnavailable(error) ? defer({ afterMs: 500 }) : error;
      const leftMs = isDeferral(thrown)
        ? (thrown.deadlineMs ?? DEFER_DEADLINE_MS) - (performance.now() - startedAt)
        : 0;
      if (!isDeferral(thrown) || leftMs <= 0) return [{ ...kept, unreadable: refusalOf(thrown) }];
      await beforeWaiting?.();
      await pause(Math.min(thrown.afterMs, leftMs), stopping);
    }
  }
}

// The entry has no identity, so only operators see this text. It is not logged, since it may quote the message.
function refusalOf(thrown: unknown): OncewardError {
  if (thrown instanceof OncewardError) return thrown;
  const fault = isDeferral(thrown) ? 'was still deferring at its deadline' : `threw ${describeError(thrown)}`;
  return new OncewardError('INVALID_INPUT', `The source's decode ${fault}`);
}

function toMessage({ origin, body, labels }: Delivery): SourceMessage {
  let parsed: unknown;
  return {
    ...(labels ?? { id: origin, name: null, key: null, headers: {} }),
    bytes: Buffer.from(body.buffer, body.byteOffset, body.length),
    get body() {
      parsed ??= parseSourceBody(body);
      return parsed;
    },
  };
}

function isUnavailable(error: unknown): boolean {
  return [error, (error as Error | undefined)?.cause].some(
    (one) => one instanceof OncewardError && one.code === 'UNAVAILABLE',
  );
}
