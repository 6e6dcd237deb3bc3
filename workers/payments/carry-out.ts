import { isRejection, reject, type Steps, type Transaction, type TransactionContext } from 'onceward';
import type { Opening } from './books/open.js';
import { lockOperation, record } from './books/record.js';
import type { PaymentKey } from './books/rows.js';
import { type PaymentView, paymentView } from './books/views.js';
import { type Call, failure, type Gateway, type Report, report } from './gateways/gateway.js';
import type { Operation } from './schema.js';

/** The calls that a webhook or an operator can resolve, with a `Report`. */
export const CALL_STEPS = ['send', 'outcome'] as const;

interface Standing extends Pick<Operation, 'status' | 'reference' | 'failureCode'> {
  payment: PaymentView;
}

async function send(gateway: Gateway, step: Steps, call: Call): Promise<Report> {
  try {
    return await step.call('send', {
      request: call,
      send: ({ request, ...attempt }) => gateway.send(request, attempt),
      resendWithinMs: gateway.resendWithinMs,
      async reconcile({ request }) {
        const value = await gateway.find(request, null);
        return value ? { kind: 'done', value } : { kind: 'unsure' };
      },
    });
  } catch (error) {
    // An operator can abandon only a call that certainly did nothing.
    if (isRejection(error) && error.code === 'ABANDONED') return failure(call, 'abandoned');
    throw error;
  }
}

/** A call rather than a `defer`, so that a webhook ends the wait at once, even after the request has parked. */
function awaitOutcome(gateway: Gateway, step: Steps, call: Call, reference: string | null): Promise<Report> {
  return step.call('outcome', {
    request: call,
    // It only reads.
    resendWithinMs: Number.POSITIVE_INFINITY,
    async send({ request }) {
      const found = await gateway.find(request, reference);
      if (found && found.status !== 'pending') return found;
      throw new Error('The provider has not decided yet.');
    },
  });
}

async function settle(
  context: TransactionContext,
  key: PaymentKey,
  { operationId }: Call,
  answer: unknown,
): Promise<Standing> {
  // An operator may have typed the answer. If it is unusable, the operation stays pending and the provider is asked.
  const { data } = report.safeParse(answer);
  if (data) await record(context, key, operationId, data);
  const [found, { status, reference, failureCode }] = await lockOperation(context.tx, key, operationId);
  return { status, reference, failureCode, payment: paymentView(found) };
}

/** The steps that every operation shares: write it down, ask the provider, book what it says. */
export async function carryOut(
  gateway: Gateway,
  step: Steps,
  key: PaymentKey,
  open: (tx: Transaction) => Promise<Opening>,
): Promise<PaymentView> {
  const opening = await step.transaction('open', ({ tx }) => open(tx));
  if ('already' in opening) return opening.already;
  const { call } = opening;

  const answer = await send(gateway, step, call);
  let standing = await step.transaction('settle', (context) => settle(context, key, call, answer));
  if (standing.status === 'pending') {
    const outcome = await awaitOutcome(gateway, step, call, standing.reference);
    standing = await step.transaction('settle-outcome', async (context) => {
      const settled = await settle(context, key, call, outcome);
      if (settled.status === 'pending') throw new Error("The provider's report does not fit the operation.");
      return settled;
    });
  }

  const { status, failureCode, payment } = standing;
  if (status === 'failed') throw reject('DECLINED', `The ${call.kind} request was declined.`, { failureCode, payment });
  return payment;
}
