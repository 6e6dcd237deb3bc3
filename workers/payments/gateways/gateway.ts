import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';

/** What the provider says of a payment or a refund: in an answer, a look-up or a webhook alike. */
export const report = z.object({
  status: z.enum(['pending', 'authorized', 'captured', 'voided', 'refunded', 'failed']),
  /** The provider's id for it. `null` if it refused before making one. */
  reference: z.string().nullable(),
  /** With `captured`, how much was captured. */
  amount: z.int(),
  currency: z.string(),
  failureCode: z.string().optional(),
});
export type Report = z.infer<typeof report>;

export const providerEvent = z.object({
  id: z.string(),
  /** In milliseconds since 1970. */
  createdAt: z.number(),
  /** Of the charge, authorization or refund. `null` for a refund that this app did not ask for. */
  operationId: z.string().nullable(),
  paymentReference: z.string(),
  report,
});
export type ProviderEvent = z.infer<typeof providerEvent>;

export type Instruction =
  | { kind: 'charge' | 'authorize'; paymentMethod: string; customer?: string | undefined }
  | { kind: 'capture' | 'void' | 'refund'; paymentReference: string };

export type Call = Instruction & { operationId: string; amount: number; currency: string };

export interface Try {
  idempotencyKey: string;
  /** Whether an earlier try may have reached the provider. */
  resend: boolean;
  signal: AbortSignal;
}

export interface Gateway {
  readonly name: string;
  /** How long after a first try the provider is sure to honour its key. Leave it out if it has no keys. */
  readonly resendWithinMs?: number;
  /** Returns every definite answer, a decline too. Throws `notSent` if nothing happened; any other throw is doubt. */
  send(call: Call, attempt: Try): Promise<Report>;
  /** What became of a call. `undefined` proves nothing, since look-ups lag. */
  find(call: Call, reference: string | null): Promise<Report | undefined>;
  /** Checks a webhook's signature. Left out by a provider that sends none. */
  readEvent?(body: Buffer, headers: IncomingHttpHeaders): ProviderEvent | 'irrelevant' | 'unverified';
}

export function failure({ amount, currency }: Call, failureCode: string, reference: string | null = null): Report {
  return { status: 'failed', reference, amount, currency, failureCode };
}
