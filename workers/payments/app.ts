import { SetupError } from 'onceward';
import type { Gateway } from './gateways/gateway.js';
import { sandboxGateway } from './gateways/sandbox.js';
import { stripeGateway } from './gateways/stripe.js';
import { paymentsApp } from './payments.js';

function chooseGateway(): Gateway {
  const secretKey = process.env.STRIPE_SECRET_KEY?.trim();
  const webhookSecret = process.env.STRIPE_WEBHOOK_SECRET?.trim();
  if (secretKey && webhookSecret) return stripeGateway({ secretKey, webhookSecret });
  if (secretKey || webhookSecret) {
    throw new SetupError('Set both STRIPE_SECRET_KEY and STRIPE_WEBHOOK_SECRET, or neither for the sandbox.');
  }
  return sandboxGateway(process.env.SANDBOX_DIR || '.onceward-sandbox');
}

export default paymentsApp(chooseGateway());
