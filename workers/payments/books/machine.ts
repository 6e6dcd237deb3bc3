import { defineMachine } from 'onceward';
import { payments } from '../schema.js';

export const payment = defineMachine({
  name: 'payment',
  table: payments,
  id: payments.paymentId,
  state: payments.status,
  version: payments.version,
  scope: payments.tenantId,
  transitions: {
    // What callers ask for.
    retry: { from: ['failed'], to: 'pending' },
    capture: { from: ['authorized'], to: 'capturing' },
    void: { from: ['authorized'], to: 'voiding' },
    refund: { from: ['captured'], to: 'captured' },

    // What the provider reports. No report leads back, so their order does not matter.
    declined: { from: ['pending'], to: 'failed' },
    authorized: { from: ['pending', 'failed'], to: 'authorized' },
    captured: { from: ['pending', 'failed', 'authorized', 'capturing', 'voiding'], to: 'captured' },
    voided: { from: ['pending', 'authorized', 'capturing', 'voiding'], to: 'voided' },

    // How a capture, a void or a refund ends otherwise.
    refused: { from: ['capturing', 'voiding'], to: 'authorized' },
    partlyRefunded: { from: ['captured'], to: 'captured' },
    fullyRefunded: { from: ['captured'], to: 'refunded' },
    refundFailed: { from: ['captured', 'refunded'], to: 'captured' },
  },
});
