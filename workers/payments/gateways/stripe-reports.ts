import type Stripe from 'stripe';
import type { ProviderEvent, Report } from './gateway.js';

/** The metadata key under which Stripe keeps an operation's id. */
export const OPERATION = 'onceward_operation';

export function intentReport(intent: Stripe.PaymentIntent): Report {
  const { status, last_payment_error: error } = intent;
  const facts = { reference: intent.id, amount: intent.amount, currency: intent.currency.toUpperCase() };
  if (status === 'succeeded') return { ...facts, status: 'captured', amount: intent.amount_received };
  if (status === 'requires_capture') return { ...facts, status: 'authorized' };
  if (status === 'canceled') return { ...facts, status: 'voided' };
  // An intent also starts in this status, so only its error shows a decline.
  if (status === 'requires_payment_method' && error) {
    return { ...facts, status: 'failed', failureCode: error.decline_code ?? error.code ?? error.type };
  }
  return { ...facts, status: 'pending' };
}

export function refundReport(refund: Stripe.Refund): Report {
  const { status } = refund;
  const facts = { reference: refund.id, amount: refund.amount, currency: refund.currency.toUpperCase() };
  if (status === 'failed' || status === 'canceled') {
    return { ...facts, status: 'failed', failureCode: refund.failure_reason ?? status };
  }
  return { ...facts, status: status === 'succeeded' ? 'refunded' : 'pending' };
}

/** Keeps only what is the same in every delivery of an event, and nothing about the customer. */
export function eventOf(event: Stripe.Event): ProviderEvent | 'irrelevant' {
  const head = { id: event.id, createdAt: event.created * 1000 };
  switch (event.type) {
    case 'payment_intent.amount_capturable_updated':
    case 'payment_intent.succeeded':
    case 'payment_intent.payment_failed':
    case 'payment_intent.canceled': {
      const intent = event.data.object;
      const operationId = intent.metadata[OPERATION];
      if (!operationId) return 'irrelevant';
      return { ...head, operationId, paymentReference: intent.id, report: intentReport(intent) };
    }
    case 'refund.created':
    case 'refund.updated':
    case 'refund.failed': {
      const refund = event.data.object;
      if (typeof refund.payment_intent !== 'string') return 'irrelevant';
      const operationId = refund.metadata?.[OPERATION] ?? null;
      return { ...head, operationId, paymentReference: refund.payment_intent, report: refundReport(refund) };
    }
    default:
      return 'irrelevant';
  }
}
