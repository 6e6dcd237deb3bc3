import { defineThrottle, type SendContext } from 'onceward';

/** The provider counts the calls of all tenants together. */
export const providerLimit = defineThrottle({ name: 'provider', rate: { count: 25, perMs: 1000 }, concurrency: 10 });

/** How long a call in doubt may be sent again. It is safely below the day for which providers keep their keys. */
export const resendWithinMs = 23 * 3_600_000;

export interface ChargeRequest {
  /** Names one try of one renewal. The provider keeps it with the charge. */
  reference: string;
  card: string;
  amount: number;
}

export interface Charge {
  id: string;
  status: 'paid' | 'declined';
}

/** What the app needs of a payment provider. */
export interface Provider {
  /** Returns every definite answer, even a decline, and throws `notSent` if nothing reached the provider. */
  charge(call: SendContext<ChargeRequest>): Promise<Charge>;
  find(reference: string, signal: AbortSignal): Promise<Charge | undefined>;
}
