import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Booking, type Delivery, keyOf } from './checker/evidence.js';

export type Mood = 'well' | 'hangs' | 'fails-before' | 'fails-after';

interface Call {
  scope: string;
  id: string;
  amount: number;
  pid: number;
  key?: string;
  decline?: boolean;
  disputed?: boolean;
}

export interface WireEvent {
  id: string;
  scope: string;
  request_id: string;
  data: { step: string; version: number };
}

// Longer than a call's timeout, so that a booking can land after its caller has given up.
const HANG_MS = 2000;
// Else a run of faults could use up a request's attempts, which would be no fault of the product.
const MOST_UPSETS = 2;

export function toDelivery({ id, scope, request_id, data }: WireEvent): Delivery {
  return { eventId: id, scope, id: request_id, ...data };
}

/** The outside world: a payment provider with a ledger, and a webhook's receiver. */
export class Provider {
  mood: Mood = 'well';
  /** How many calls its moods have spoiled. */
  upsets = 0;
  readonly bookings: Booking[] = [];
  readonly saidAbsent = new Set<string>();
  /** The requests whose cause of failure has been mended. */
  readonly mended = new Set<string>();
  readonly deliveries: Delivery[] = [];
  /** Decides how long a request that was planted to hold stays in its process. */
  onHold: ((key: string, pid: number) => Promise<void>) | undefined;
  readonly #byKey = new Map<string, Booking>();
  readonly #byRequest = new Map<string, Booking>();
  readonly #upsetsOf = new Map<string, number>();
  readonly #disputedCalls = new Map<string, number>();
  readonly #server: Server = createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (!body) return void response.destroy();
    const [status, answer = {}] = await this.#answer(request.url, JSON.parse(body));
    response.writeHead(status).end(JSON.stringify(answer));
  });

  static async start(): Promise<Provider> {
    const provider = new Provider();
    await once(provider.#server.listen(0, '127.0.0.1'), 'listening');
    return provider;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** What an operator who asks about a disputed request is told: how many calls came, and what was booked. */
  statement(key: string): { calls: number; booking: number | undefined } {
    return { calls: this.#disputedCalls.get(key) ?? 0, booking: this.#byRequest.get(key)?.number };
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(path: string | undefined, body: Call & WireEvent): Promise<[number, object?]> {
    const key = keyOf(body);
    if (path === '/hold') {
      await this.onHold?.(key, body.pid);
      return [200];
    }
    if (path === '/mended') return [this.mended.has(key) ? 200 : 500];
    if (path === '/find') {
      const booking = this.#byRequest.get(key)?.number;
      if (!booking) this.saidAbsent.add(key);
      return [200, { booking }];
    }
    if (body.disputed) return this.#answerDisputed(key, body);
    const upsets = this.#upsetsOf.get(key) ?? 0;
    const mood = upsets < MOST_UPSETS ? this.mood : 'well';
    if (mood !== 'well') this.#upsetsOf.set(key, upsets + 1);
    const either = mood !== 'well' && this.upsets++ % 2 === 0;
    if (mood === 'hangs') await sleep(HANG_MS);
    if (mood === 'fails-before' || (mood === 'hangs' && either)) return [mood === 'fails-before' && either ? 429 : 500];
    if (path === '/event') this.deliveries.push(toDelivery(body));
    const booking = path === '/book' && !body.decline ? this.#book(body).number : undefined;
    return mood === 'fails-after' ? [500] : [200, { booking }];
  }

  /** The first call fails before it books and the second after, so a decision about the first is wrong for the second. */
  #answerDisputed(key: string, call: Call): [number, object?] {
    const calls = this.statement(key).calls + 1;
    this.#disputedCalls.set(key, calls);
    const booking = calls > 1 ? this.#book(call).number : undefined;
    return calls > 2 ? [200, { booking }] : [500];
  }

  /** Without a key, every call is a new booking. */
  #book({ scope, id, amount, key }: Call): Booking {
    const known = key && this.#byKey.get(key);
    if (known) return known;
    const booking = { number: this.bookings.length + 1, scope, id, amount };
    this.bookings.push(booking);
    this.#byRequest.set(keyOf(booking), booking);
    if (key) this.#byKey.set(key, booking);
    return booking;
  }
}
