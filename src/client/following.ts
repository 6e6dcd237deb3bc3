import type { RequestRecord } from '../request/record.js';
import { recordOf } from './answers.js';
import type { Subject } from './error.js';
import type { Exchange } from './exchange.js';
import { checkMs, sleep } from './timing.js';
import type { CallOptions, WaitOptions } from './types.js';

// The server answers at once for a parked request, and while it shuts down.
const LOOK_EVERY_MS = 1000;

export function waitEnd({ waitMs = 0 }: WaitOptions): number {
  return performance.now() + checkMs('waitMs', waitMs, 0);
}

/** Looks one request up, again and again, for waits of any length. */
export class Follower {
  private lastLookAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly exchange: Exchange,
    private readonly subject: Subject,
    private readonly options: CallOptions,
  ) {}

  async look(waitUntil: number): Promise<RequestRecord> {
    const { subject } = this;
    const { signal, timeoutMs } = this.options;
    await sleep(Math.min(this.lastLookAt + LOOK_EVERY_MS, waitUntil) - performance.now(), signal, subject);
    this.lastLookAt = performance.now();
    // In the query, since a path cannot carry every id.
    const path = `v1/requests?${new URLSearchParams({ request_id: subject.requestId ?? '' })}`;
    return recordOf(await this.exchange.ask({ method: 'GET', path, waitUntil, signal, timeoutMs }, subject), subject);
  }

  /** The record once it is final or parked, or as it stands when the time is up. */
  async wait(first: RequestRecord, waitUntil: number): Promise<RequestRecord> {
    let record = first;
    while (!record.final && record.status !== 'parked' && performance.now() < waitUntil) {
      record = await this.look(waitUntil);
    }
    return record;
  }

  async *changes(first: RequestRecord): AsyncGenerator<RequestRecord, void> {
    yield first;
    for (let last = first; !last.final; ) {
      const record = await this.look(Number.POSITIVE_INFINITY);
      if (record.status !== last.status || record.attempts !== last.attempts) yield record;
      last = record;
    }
  }
}
